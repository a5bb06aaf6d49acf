"""Samples and references for `ops/stateful`."""
