"""Samples and references for `ops/pointwise`."""
