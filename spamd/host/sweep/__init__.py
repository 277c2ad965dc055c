"""The sweep: learn from how users have filed their mail."""
