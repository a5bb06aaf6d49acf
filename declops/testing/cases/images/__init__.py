"""Samples and references for `ops/images`."""
