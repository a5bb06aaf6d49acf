"""Samples and references for `ops/matrices`."""
