"""Past verdicts: keeping them, finding them and comparing them."""
