"""Replay labelled mail on a scratch model, and measure what happened."""
