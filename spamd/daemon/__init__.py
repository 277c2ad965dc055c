"""The processes: a supervisor, one learner and the workers."""
