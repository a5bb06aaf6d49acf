// Combining any number of arrays element by element, in one pass over each.
// Types: floats i32 i64 u64
#include <declops/kernel.h>
#if IS_FLOAT
#include <declops/wide.h>
#endif

#include "../common/ordering.h"

typedef enum { SUM, MEAN, MAXIMUM, INDEX_OF_MAXIMUM } Mode;

// y is of T, or of i64 for the index.
ARGUMENTS(Merge, const T *const *arrays; i64 array_count; void *y; i64 count; i64 mode);

INLINE Vec term(const Merge *in, i64 k, i64 at, i64 left) {
    return load_upto(in->arrays[k] + at, left, 0);
}

#if IS_FLOAT
// The sum of the terms times `scale`, divided by `divisor`.
INLINE Vec add_up(const Merge *in, i64 at, i64 left, T scale, f64 divisor) {
    Wide total = widen(term(in, 0, at, left) * scale);
    for (i64 k = 1; k < in->array_count; k++)
        total = accumulate(total, term(in, k, at, left) * scale);
    UNROLL for (int k = 0; k < WIDE_PARTS; k++) total.part[k] /= divisor;
    return narrow(total);
}

INLINE Vec sum_of(const Merge *in, i64 at, i64 left) {
    if (in->mode == SUM) return add_up(in, at, left, 1, 1);
    Vec mean = add_up(in, at, left, 1, in->array_count);
    if (!IS_DOUBLE || !any_lane(is_nan(mean - mean))) return mean;
    // A mask of its own: under SSE2, GCC 12 crashes on one that both a branch and a choice use.
    Vec rescaled = add_up(in, at, left, 0x1p-64, in->array_count * 0x1p-64);
    return choose(absolute(mean) < HIGHEST, mean, rescaled);
}
#else
INLINE Vec sum_of(const Merge *in, i64 at, i64 left) {
    Vec total = term(in, 0, at, left);
    for (i64 k = 1; k < in->array_count; k++) total += term(in, k, at, left);
    return total;
}
#endif

INLINE Vec maximum_of(const Merge *in, i64 at, i64 left) {
    Vec best = term(in, 0, at, left);
    for (i64 k = 1; k < in->array_count; k++) best = maximum(best, term(in, k, at, left));
    return best;
}

INLINE Mask index_of_maximum(const Merge *in, i64 at, i64 left) {
    Vec best = term(in, 0, at, left);
    Mask winner = {0};
    for (i64 k = 1; k < in->array_count; k++) {
        Vec x = term(in, k, at, left);
        Mask wins = beats(x, best);
        winner = (wins & (Signed)k) | (~wins & winner);
        best = choose(wins, x, best);
    }
    return winner;
}

INLINE void merge_vector(const Merge *in, i64 at, i64 left) {
    if (in->mode == INDEX_OF_MAXIMUM) {
        Mask winner = index_of_maximum(in, at, left);
        for (i64 lane = 0; lane < left; lane++) ((i64 *)in->y)[at + lane] = winner[lane];
        return;
    }
    Vec result = in->mode == MAXIMUM ? maximum_of(in, at, left) : sum_of(in, at, left);
    store_upto((T *)in->y + at, left, result);
}

static void merge_range(const Merge *args, i64 begin, i64 end) {
    Merge in = *args;
    for (; begin + LANES <= end; begin += LANES) merge_vector(&in, begin, LANES);
    if (begin < end) merge_vector(&in, begin, end - begin);
}

KERNEL(merge, Merge) {
    PARALLEL_FOR(args->count, round_up(grain_for(args->array_count), LANES), merge_range, args);
}
