"""Samples and references for `ops/convolutions`."""
