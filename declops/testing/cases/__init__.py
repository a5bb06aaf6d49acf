"""Samples and references of the built-in ops, in a module for each topic."""
