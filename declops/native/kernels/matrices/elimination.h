// What the two kernels that invert matrices and take determinants share. Both use Gauss-Jordan
// elimination with partial pivoting, in place. Pivot rows are divided only at the end, so that
// equal rows cancel exactly.
//
// A matrix to invert is first balanced: its rows, and then its columns, are scaled by powers of two
// to a largest magnitude near 1. That is exact, and makes the test for singularity ignore scale.
#ifndef DECLOPS_ELIMINATION_H
#define DECLOPS_ELIMINATION_H

#include <declops/kernel.h>
#include <declops/vector_math.h>

// x is `count` matrices of n by n. y gets their inverses if there is a `fault`, to which a singular
// one is reported, and otherwise their determinants.
ARGUMENTS(Matrices, const T *x; T *y; i64 count; i64 n; Fault *fault);

// The power of two that brings a magnitude into [1, 2), as far as the range allows.
INLINE Vec balancing_scale(Vec magnitude) {
    Vec normal = clamp(magnitude, splat(SMALLEST_NORMAL), splat(1 / SMALLEST_NORMAL));
    return power_of_two(EXPONENT_BIAS - (Mask)((Bits)normal >> MANTISSA_BITS));
}

// From the 1-norms of a balanced matrix and of its inverse, which a zero pivot makes NaN.
INLINE Mask is_singular(Vec norm, Vec inverse_norm) { return ~(norm * inverse_norm < 1 / EPSILON); }

// The product of n pivots, which overflows or underflows only if its exact value does.
INLINE f64 product_of(const T *pivots, i64 n, i64 stride) {
    f64 product = 1;
    i64 exponent = 0;
    for (i64 k = 0; k < n; k++) {
        f64 pivot = pivots[k * stride], next = product * pivot;
        if (pivot == 0) return 0;
        if (!isnormal(next) && isfinite(product) && isfinite(pivot)) {
            int first, second;
            next = frexp(product, &first) * frexp(pivot, &second);
            exponent += first + second;
        }
        product = next;
    }
    return exponent ? ldexp(product, max(-4096, min(exponent, 4096))) : product;
}

#endif
