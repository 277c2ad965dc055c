"""Why a message got its verdict."""
