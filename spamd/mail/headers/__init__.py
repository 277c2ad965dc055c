"""A message's headers: finding, parsing and rewriting them."""
