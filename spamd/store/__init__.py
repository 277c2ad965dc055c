"""The journal of lessons, the model that is its sum, snapshots and backups."""
