"""Rows on disk: the journal of lessons in SQLite or PostgreSQL, snapshots and backups."""
