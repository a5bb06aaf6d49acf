"""Samples and references for `ops/recurrences`."""
