// Choosing between values and a background by their bits, so that no NaN spreads.
// Types: bits
#include <declops/formula.h>

FORMULA(keep_bits, x, mask) { return x & mask; }

// y[o, indices[o, i], i] = *on, where y is [count / inner, depth, inner].
// An index outside the axis marks nothing.
ARGUMENTS(Mark, const i64 *indices; const T *on; T *y; i64 count; i64 depth; i64 inner);

static void mark_range(const Mark *args, i64 begin, i64 end) {
    i64 depth = args->depth, inner = args->inner;
    for (i64 k = begin, o = begin / inner, i = begin % inner; k < end; k++) {
        i64 index = args->indices[k];
        if ((u64)index < (u64)depth) args->y[(o * depth + index) * inner + i] = *args->on;
        if (++i == inner) i = 0, o++;
    }
}

KERNEL(mark_indices, Mark) { PARALLEL_FOR(args->count, grain_for(4), mark_range, args); }
