"""What this machine can do at best, to show how much room a row has left."""

import functools

import numpy as np

from benchmarks.row import Row
from benchmarks.timing import seconds_per_call

# Twelve independent sums hide the latency of a multiply-add on any current core.
_MULTIPLY_ADDS = """
ARGUMENTS(Spin, const T *x; T *y; i64 tasks; i64 turns);

static void spin(const Spin *args, i64 begin, i64 end) {
    for (i64 task = begin; task < end; task++) {
        Vec sums[12], factor = splat(args->x[0]), total = splat(0);
        for (int k = 0; k < 12; k++) sums[k] = splat(args->x[k]);
        for (i64 turn = 0; turn < args->turns; turn++)
            for (int k = 0; k < 12; k++) sums[k] = mul_add(sums[k], factor, factor);
        for (int k = 0; k < 12; k++) total += sums[k];
        args->y[task] = lane_sum(total)[0];
    }
}

KERNEL(multiply_adds, Spin) { PARALLEL_FOR(args->tasks, 1, spin, args); }
"""
_TURNS, _ATTEMPTS = 200_000, 3


@functools.cache
def peak_flops() -> float:
    """Of float32 multiply-adds on registers, on all cores."""
    import declops
    from declops.authoring import Floats, Source, empty

    source, tasks = Source(_MULTIPLY_ADDS), 4 * declops.get_num_threads()

    @declops.declare()
    def multiply_adds(x: Floats):
        y = empty([tasks], x.dtype)
        source.launch("multiply_adds", x.dtype, x=x, y=y, tasks=tasks, turns=_TURNS)
        return y

    call = multiply_adds.bind([np.full(12, 0.5, np.float32)])
    flops = 2 * 12 * (declops.native.vector_bytes // 4) * _TURNS * tasks
    return flops / min(seconds_per_call(call) for _ in range(_ATTEMPTS))


@functools.cache
def copy_seconds(nbytes: int) -> float:
    """Of the quickest copy that reads and writes this many bytes in all."""
    from declops import ops

    x = np.ones(nbytes // 8, np.float32)
    calls = ops.identity.bind([x]), functools.partial(np.copyto, x.copy(), x)
    return min(seconds_per_call(call) for call in calls for _ in range(_ATTEMPTS))


def headroom(row: Row, seconds: float) -> str:
    """The row's rate, and what share that is of whichever ceiling is nearer."""
    shares = {}
    if row.flops:
        rate = row.flops / seconds
        shares[f"{rate / 1e9:.0f} GFLOP/s, {{:.0%}} of peak"] = rate / peak_flops()
    if row.nbytes:
        text = f"{row.nbytes / seconds / 1e9:.0f} GB/s, {{:.0%}} of a copy"
        shares[text] = copy_seconds(int(row.nbytes)) / seconds
    return next((text.format(shares[text]) for text in sorted(shares, key=shares.get)[::-1]), "")
