"""What the daemon says about itself: counters in shared memory, and log lines."""
