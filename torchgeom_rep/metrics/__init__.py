"""Measures that compare an evaluation set with a reference set."""
