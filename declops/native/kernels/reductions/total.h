// The running result of a reducer, in each lane. A float sum carries its own rounding error along.
#ifndef DECLOPS_REDUCTIONS_TOTAL_H
#define DECLOPS_REDUCTIONS_TOTAL_H

#include "pass.h"
#if IS_FLOAT
#include <declops/pair.h>
#endif

typedef struct {
    Vec value, error;
} Total;

INLINE bool adds(int kind) {
    return kind == SUM || kind == AFFINE_SUM || kind == NORM1 || kind == SQUARES;
}
INLINE Mask is_finite(Vec x) { return absolute(x) < HIGHEST; }

INLINE Vec identity(int kind) {
    return splat(kind == PRODUCT ? 1 : kind == MAXIMUM ? LOWEST : kind == MINIMUM ? HIGHEST : 0);
}

INLINE Vec combine(int kind, Vec a, Vec b) {
    if (adds(kind)) return a + b;
    return kind == PRODUCT ? a * b : kind == MINIMUM ? minimum(a, b) : maximum(a, b);
}

INLINE Total start(int kind) { return (Total){identity(kind), splat(0)}; }

INLINE Total absorb(int kind, Total total, Vec block) {
#if IS_FLOAT
    if (adds(kind)) {
        Pair sum = exact_sum(total.value, block);
        return (Total){sum.high, total.error + sum.low};
    }
#endif
    return (Total){combine(kind, total.value, block), total.error};
}

// Moves what it can of the error into the value. A very long sum needs this now and then, or the
// error grows until it is itself a sum that drifts.
INLINE Total settle(int kind, Total total) {
    if (!IS_FLOAT || !adds(kind)) return total;
    Vec error = zero_unless(~is_nan(total.error), total.error);
    return absorb(kind, (Total){total.value, splat(0)}, error);
}

// The result, with a last block. The error of an infinite sum is NaN, and is left out.
INLINE Vec conclude(int kind, Total total, Vec rest) {
    if (IS_FLOAT && adds(kind)) rest += zero_unless(~is_nan(total.error), total.error);
    return combine(kind, total.value, rest);
}

#endif
