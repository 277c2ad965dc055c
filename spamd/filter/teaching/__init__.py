"""What is learned without a report: from sweeps, traps and sent mail."""
