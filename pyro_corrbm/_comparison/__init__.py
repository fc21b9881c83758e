"""Comparing classifiers over seeds, on the same rows."""
