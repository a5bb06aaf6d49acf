// Pair: a float Vec carried to twice its precision, for formulas that magnify rounding errors.
#ifndef DECLOPS_PAIR_H
#define DECLOPS_PAIR_H

#include "vector_math.h"

typedef struct {
    Vec high, low;
} Pair;

// The constant high + low, from its nearest float64 and what that leaves over.
INLINE Pair pair_constant(f64 high, f64 low) {
    return (Pair){splat((T)high), splat((T)(high - (T)high + low))};
}

INLINE Pair exact_sum(Vec a, Vec b) {
    Vec sum = a + b, b_part = sum - a;
    return (Pair){sum, (a - (sum - b_part)) + (b - b_part)};
}

// The same in fewer steps, if `large` is zero or at least as large as `small`.
INLINE Pair ordered_sum(Vec large, Vec small) {
    Vec sum = large + small;
    return (Pair){sum, small - (sum - large)};
}

// Without a fused multiply-add, the factors must be 2^(half the mantissa) short of overflow.
INLINE Pair exact_product(Vec a, Vec b) {
    Vec product = a * b;
#if HAS_FMA
    return (Pair){product, mul_add(a, b, -product)};
#else  // Dekker: halves of the factors multiply exactly.
    const T splitter = BY_PRECISION(0x1p12f, 0x1p27) + 1;
    Vec a1 = a * splitter - (a * splitter - a), a2 = a - a1;
    Vec b1 = b * splitter - (b * splitter - b), b2 = b - b1;
    return (Pair){product, (a1 * b1 - product) + a1 * b2 + a2 * b1 + a2 * b2};
#endif
}

INLINE Pair pair_add(Pair a, Pair b) {
    Pair sum = exact_sum(a.high, b.high);
    return (Pair){sum.high, sum.low + (a.low + b.low)};
}

INLINE Pair pair_scale(Pair a, Vec b) {
    Pair product = exact_product(a.high, b);
    return (Pair){product.high, mul_add(a.low, b, product.low)};
}

INLINE Pair pair_multiply(Pair a, Pair b) {
    Pair product = pair_scale(a, b.high);
    return (Pair){product.high, mul_add(a.high, b.low, product.low)};
}

INLINE Vec pair_round(Pair a) { return a.high + a.low; }

#endif
