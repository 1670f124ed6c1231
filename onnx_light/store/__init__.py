"""Stored runs: the only truth about what has been measured."""
