"""Samples and references for `ops/losses`."""
