"""Rows on disk: the journal of lessons and listings in SQLite or PostgreSQL, snapshots and backups."""
