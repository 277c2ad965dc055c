"""The machine around the daemon: its mail servers, their set-up and faults, and the spool."""
