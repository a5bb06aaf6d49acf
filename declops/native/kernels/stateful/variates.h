// Standard random values, from random bits.
#ifndef DECLOPS_VARIATES_H
#define DECLOPS_VARIATES_H

#include <declops/vector_math.h>

// Uniform on [0, 1), from the leading bits.
INLINE Vec fraction_of(Bits bits) {
#if IS_DOUBLE
    return (Vec)(bits >> 12 | (Bits)splat(1)) - 1;
#else
    return __builtin_convertvector((Mask)(bits >> 8), Vec) * 0x1p-24f;
#endif
}

// -log(u). Here u is never 0, and has more bits near 0, where the tail comes from.
INLINE Vec exponential_of(Bits bits) {
#if IS_DOUBLE
    return 0 - vlog(fraction_of(bits) + 0x1p-53);
#else
    return 0 - vlog((__builtin_convertvector((Mask)(bits >> 1), Vec) + 0.5f) * 0x1p-31f);
#endif
}

// Taylor's series, for |x| <= pi/4.
INLINE Vec sine_of_small(Vec x) {
#if IS_DOUBLE
    return x * POLYNOMIAL(x * x, 1, -1. / 6, 1. / 120, -1. / 5040, 1. / 362880, -1. / 39916800,
                          1. / 6227020800, -1. / 1307674368000);
#else
    return x * POLYNOMIAL(x * x, 1, -1.f / 6, 1.f / 120, -1.f / 5040, 1.f / 362880);
#endif
}

// Box and Muller's pair. Doubling a small angle covers half the circle, and the lowest bit of
// `angle` picks which half.
INLINE void normal_pair_of(Bits radius, Bits angle, Vec pair[2]) {
    Vec length = vsqrt(2 * exponential_of(radius));
    Vec sine = sine_of_small((fraction_of(angle) - (T)0.5 + EPSILON / 4) * (T)1.5707963267948966);
    pair[0] = 2 * length * sine * vsqrt(1 - sine * sine);
    pair[1] = (Vec)((Bits)(length * (1 - 2 * sine * sine)) ^ angle << (8 * ELEMENT_BYTES - 1));
}

#endif
