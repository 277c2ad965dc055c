"""The processes: a supervisor, one learner, one recorder and the workers."""
