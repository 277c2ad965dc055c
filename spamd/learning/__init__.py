"""From the journal's rows to the model that scans read."""
