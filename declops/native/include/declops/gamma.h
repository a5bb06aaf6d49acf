// The gamma function's relatives. zeta.c defines the first two, in float64 only.
#ifndef DECLOPS_GAMMA_H
#define DECLOPS_GAMMA_H

#include "power.h"

// The sum of (q + k)^-x over k = 0, 1, ..., for x > 1 and q > 0.
Vec TYPED(hurwitz_zeta)(Vec x, Vec q);
// For x >= 0.
Vec TYPED(digamma)(Vec x);

// From here up the asymptotic series of log(gamma(x)) and of its derivative reach full precision.
#define ASYMPTOTIC BY_PRECISION(5, 10)

// log(gamma(x)) - log(sqrt(2 pi / x) (x / e)^x), for x >= ASYMPTOTIC.
INLINE Vec stirling_remainder(Vec x) {
    Vec inverse = 1 / x;
#if IS_DOUBLE
    return inverse * POLYNOMIAL(inverse * inverse, 1. / 12, -1. / 360, 1. / 1260, -1. / 1680,
                                1. / 1188, -691. / 360360, 1. / 156, -3617. / 122400);
#else
    return inverse * POLYNOMIAL(inverse * inverse, 1.f / 12, -1.f / 360, 1.f / 1260);
#endif
}

#endif
