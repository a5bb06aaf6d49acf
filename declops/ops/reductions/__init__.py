"""Reductions, scans and normalisations."""
