"""The arithmetic: numpy only, no mail and no I/O."""
