"""Every decision about mail, users and callers, whichever protocol asks. Start at `service.py`."""
