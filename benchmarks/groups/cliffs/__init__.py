"""Every op that NumPy or PyTorch has too, on a large input of each usual type, to show up any
that is far behind. The other groups have the convolutions and recurrences."""

from benchmarks.groups.cliffs import draws, layers, matrices, moves, pointwise, reductions

_FAMILIES = pointwise, reductions, moves, layers, matrices, draws
ROWS = [row for family in _FAMILIES for rows in family.jobs() for row in rows]
