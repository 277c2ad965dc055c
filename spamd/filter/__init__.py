"""Verdicts, policy and feedback: the one API that every protocol calls."""
