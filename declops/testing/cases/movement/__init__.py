"""Samples and references for `ops/movement`."""
