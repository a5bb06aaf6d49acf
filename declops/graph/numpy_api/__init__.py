"""NumPy's functions on traced values: one table, from each function to the ops that mean the same.

An entry is written in ops and in NumPy itself, so its work on constants alone is done at once.
`dispatch.py` gives it traced values of known shapes, and deals with `out` and with aliasing.
"""
