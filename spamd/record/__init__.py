"""The verdicts that mail has had, on disk: written behind the scans, and searched when somebody asks."""
