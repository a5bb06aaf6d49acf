"""Samples and references for `ops/reductions`."""
