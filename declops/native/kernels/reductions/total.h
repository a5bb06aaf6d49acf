// The running result of a fold, in each lane. A float sum carries its own rounding error along.
#ifndef DECLOPS_REDUCTIONS_TOTAL_H
#define DECLOPS_REDUCTIONS_TOTAL_H

#include "pass.h"
#if IS_FLOAT
#include <declops/pair.h>
#endif

typedef struct {
    Vec value, error;
} Total;

INLINE bool adds(int fold) {
    return fold == SUM || fold == AFFINE_SUM || fold == NORM1 || fold == SQUARES;
}
INLINE Mask is_finite(Vec x) { return absolute(x) < HIGHEST; }

INLINE Vec identity(int fold) {
    return splat(fold == PRODUCT ? 1 : fold == MAXIMUM ? LOWEST : fold == MINIMUM ? HIGHEST : 0);
}

INLINE Vec combine(int fold, Vec a, Vec b) {
    if (adds(fold)) return a + b;
    return fold == PRODUCT ? a * b : fold == MINIMUM ? minimum(a, b) : maximum(a, b);
}

INLINE Total start(int fold) { return (Total){identity(fold), splat(0)}; }

INLINE Total absorb(int fold, Total total, Vec block) {
#if IS_FLOAT
    if (adds(fold)) {
        Pair sum = exact_sum(total.value, block);
        return (Total){sum.high, total.error + sum.low};
    }
#endif
    return (Total){combine(fold, total.value, block), total.error};
}

// Moves what it can of the error into the value. A very long sum needs this now and then, or the
// error grows until it is itself a sum that drifts.
INLINE Total settle(int fold, Total total) {
    if (!IS_FLOAT || !adds(fold)) return total;
    Vec error = zero_unless(~is_nan(total.error), total.error);
    return absorb(fold, (Total){total.value, splat(0)}, error);
}

// The result, with a last block. The error of an infinite sum is NaN, and is left out.
INLINE Vec conclude(int fold, Total total, Vec rest) {
    if (IS_FLOAT && adds(fold)) rest += zero_unless(~is_nan(total.error), total.error);
    return combine(fold, total.value, rest);
}

#endif
