"""Elementwise functions, and selection."""
