"""Randomness, lists and control flow."""
