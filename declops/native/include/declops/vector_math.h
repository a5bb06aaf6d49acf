// Elementary functions of a float Vec. They keep NaN, take their limits at the infinities and
// underflow gradually. The polynomials are minimax fits for the relative error of the result.
#ifndef DECLOPS_VECTOR_MATH_H
#define DECLOPS_VECTOR_MATH_H

#include "vector.h"

#define MANTISSA_BITS BY_PRECISION(23, 52)
#define EXPONENT_BIAS BY_PRECISION(127, 1023)
#define SMALLEST_NORMAL BY_PRECISION(FLT_MIN, DBL_MIN)
#define EPSILON BY_PRECISION(FLT_EPSILON, DBL_EPSILON)

// Adding this rounds a moderate number to a whole one, which then sits in the low bits.
#define ROUNDER BY_PRECISION(0x1.8p23f, 0x1.8p52)
// ln 2 in two parts; the first is short enough that its product with an exponent is exact.
#define LN2_HIGH BY_PRECISION(0x1.62e4p-1f, 0x1.62e42feep-1)
#define LN2_LOW BY_PRECISION(0x1.7f7d1cp-20f, 0x1.a39ef35793c76p-33)
#define LOG2_E ((T)1.4426950408889634)
// exp is 0 below the first and infinite above the second.
#define EXP_UNDERFLOW BY_PRECISION(-110.0f, -750.0)
#define EXP_OVERFLOW BY_PRECISION(89.0f, 710.0)
// It rounds to 0 from here down. Intel's processors take a hundred cycles over a product that
// underflows, so there a factor is made 0.
#define EXP_VANISHES BY_PRECISION(-104.0f, -745.2)

INLINE Vec horner(Vec x, const T *coefficients, int count) {
    Vec sum = splat(coefficients[count - 1]);
    UNROLL for (int k = count - 2; k >= 0; k--) sum = mul_add(sum, x, splat(coefficients[k]));
    return sum;
}
// POLYNOMIAL(x, c0, c1, ...) is c0 + c1 x + ...
#define POLYNOMIAL(x, ...)                                                                       \
    horner(x, (const T[]){__VA_ARGS__}, sizeof((const T[]){__VA_ARGS__}) / sizeof(T))

INLINE Vec with_sign_of(Vec x, Vec magnitude) {
    return (Vec)((Bits)magnitude | ((Bits)x & (Bits)splat((T)-0.0)));
}

INLINE Vec vsqrt(Vec x) {
#if defined(X86)
    return X86(sqrt)(x);
#elif defined(NEON)
    return NEON(vsqrtq)(x);
#else
    for (int lane = 0; lane < LANES; lane++) x[lane] = BY_PRECISION(sqrtf, sqrt)(x[lane]);
    return x;
#endif
}

// Whole numbers. The nearest takes halves to even.
#if VECTOR_BYTES > 16
#if VECTOR_BYTES == 64
#define ROUNDED(x, way) X86(roundscale)(x, _MM_FROUND_TO_##way | _MM_FROUND_NO_EXC)
#else
#define ROUNDED(x, way) X86(round)(x, _MM_FROUND_TO_##way | _MM_FROUND_NO_EXC)
#endif
INLINE Vec vrint(Vec x) { return ROUNDED(x, NEAREST_INT); }
INLINE Vec vfloor(Vec x) { return ROUNDED(x, NEG_INF); }
INLINE Vec vtrunc(Vec x) { return ROUNDED(x, ZERO); }
#else
INLINE Vec vrint(Vec x) {
    const Vec whole = splat(1 / EPSILON);  // from here up there are no fractions
    Vec size = absolute(x);
    return with_sign_of(x, choose(size < whole, (size + whole) - whole, size));
}
INLINE Vec vfloor(Vec x) { return vrint(x) - zero_unless(vrint(x) > x, splat(1)); }
INLINE Vec vtrunc(Vec x) { return with_sign_of(x, vfloor(absolute(x))); }
#endif
INLINE Vec vceil(Vec x) { return -vfloor(-x); }

INLINE Mask is_whole(Vec x) { return vrint(x) == x; }
INLINE Mask is_odd(Vec x) { return is_whole(x) & ~is_whole(x * (T)0.5); }

// exp(x) = 2^exponent * (1 + fraction)
typedef struct {
    Mask exponent;
    Vec fraction;
    Vec float_exponent;
} ExpParts;

// (exp(r) - 1 - r) / r^2, for |r| <= ln(2) / 2.
INLINE Vec exp_curvature(Vec r) {
    Vec square = r * r;
    // Even and odd terms apart, which halves the chain of dependent operations.
#if IS_DOUBLE  // error 2^-55
    Vec even = POLYNOMIAL(square, 0.50000000000000052, 0.041666666666576079,
                          0.0013888888931801198, 2.4801504974101126e-5, 2.7626162591856704e-7);
    Vec odd = POLYNOMIAL(square, 0.16666666666666589, 0.0083333333333900406,
                         0.00019841269717997522, 2.7557408329583519e-6, 2.5053578429133623e-8);
#else  // error 2^-26
    Vec even = POLYNOMIAL(square, 0.499999981f, 0.0416672055f, 0.00138821728f);
    Vec odd = POLYNOMIAL(square, 0.166665432f, 0.00836657961f);
#endif
    return mul_add(odd, r, even);
}

// Those of 2^n exp(r), where `rounded` is n + ROUNDER.
INLINE ExpParts reduced_exp_parts(Vec rounded, Vec r) {
    Mask exponent = (Mask)rounded - (Mask)splat(ROUNDER);
    return (ExpParts){exponent, mul_add(r * r, exp_curvature(r), r), rounded - ROUNDER};
}

// For x between EXP_UNDERFLOW and EXP_OVERFLOW.
INLINE ExpParts exp_parts(Vec x) {
    Vec rounded = mul_add(x, splat(LOG2_E), splat(ROUNDER));
    Vec n = rounded - ROUNDER;
    Vec r = mul_add(n, splat(-LN2_LOW), mul_add(n, splat(-LN2_HIGH), x));
    return reduced_exp_parts(rounded, r);
}

// For exponents of normal numbers.
INLINE Vec power_of_two(Mask exponent) {
    return (Vec)((Bits)(exponent + EXPONENT_BIAS) << MANTISSA_BITS);
}

// exp(x) * 2^EXP_HEADROOM for x <= 0. The headroom keeps it normal where exp(x) is not, so that
// a caller can merge it into a factor of its own and round only once.
#define EXP_HEADROOM 64
#define EXP_HEADROOM_UNDO ((T)0x1p-64)
INLINE Vec raised_exp_of_negative(Vec x) {
    ExpParts parts = exp_parts(at_least(x, splat(EXP_UNDERFLOW)));
    Vec scale = power_of_two(parts.exponent + EXP_HEADROOM);
    return mul_add(scale, parts.fraction, scale);
}

// factor * 2^exponent, rounded once, for an exponent up to 0; or 0 where x is at most `end`.
INLINE Vec scaled_down(Vec factor, ExpParts parts, Vec x, T end) {
#if VECTOR_BYTES == 64
    __auto_type is_kept = PASTE(X86(cmp), _mask)(x, splat(end), _CMP_NLE_UQ);
    return X86(maskz_scalef)(is_kept, factor, parts.float_exponent);
#else
    Vec raised = factor * power_of_two(parts.exponent + EXP_HEADROOM);
    return zero_unless(~(x <= end), raised) * EXP_HEADROOM_UNDO;
#endif
}

// exp(x) for x <= 0, which is cheaper than the general case.
INLINE Vec exp_of_negative(Vec x) {
    ExpParts parts = exp_parts(x);
    return scaled_down(1 + parts.fraction, parts, x, EXP_VANISHES);
}

// expm1(x) for x <= 80.
INLINE Vec expm1_of_moderate(Vec x) {
    ExpParts parts = exp_parts(at_least(x, splat(-80)));
    Vec scale = power_of_two(parts.exponent);
    return mul_add(scale, parts.fraction, scale - 1);
}

// factor * 2^exponent, also where that power is no normal number itself.
INLINE Vec times_power_of_two(Vec factor, ExpParts parts) {
#if VECTOR_BYTES == 64
    return X86(scalef)(factor, parts.float_exponent);
#else
    Mask half = parts.exponent >> 1;
    return factor * power_of_two(half) * power_of_two(parts.exponent - half);
#endif
}

INLINE Vec vexp(Vec x) {
    ExpParts parts = exp_parts(clamp(x, splat(EXP_UNDERFLOW), splat(EXP_OVERFLOW)));
    return times_power_of_two(zero_unless(~(x <= EXP_VANISHES), 1 + parts.fraction), parts);
}

INLINE Vec vexpm1(Vec x) {
    Mask large = x > 80;
    Vec result = choose(x == 0, x, expm1_of_moderate(x));
    return any_lane(large) ? choose(large, vexp(x), result) : result;
}

// x = 2^exponent * (1 + fraction), with 1 + fraction between sqrt(1/2) and sqrt(2).
typedef struct {
    Vec exponent, fraction;
} LogParts;

// For finite x > 0.
INLINE LogParts log_parts(Vec x) {
    Mask subnormal = x < SMALLEST_NORMAL;
    Mask bits = (Mask)choose(subnormal, x * (1 / EPSILON), x);
    Mask exponent = (bits - (Mask)splat((T)0.70710678118654752)) >> MANTISSA_BITS;
    Vec n = (Vec)(exponent - (subnormal & MANTISSA_BITS) + (Mask)splat(ROUNDER)) - ROUNDER;
    return (LogParts){n, (Vec)((Bits)bits - ((Bits)exponent << MANTISSA_BITS)) - 1};
}

// 2 atanh(s) / s - 2, for |s| <= 0.1716. With s = f / (2 + f), log(1 + f) is 2 atanh(s).
INLINE Vec atanh_tail(Vec s) {
    Vec z = s * s;
#if IS_DOUBLE  // error 2^-59
    return z * POLYNOMIAL(z, 0.66666666666667344, 0.39999999999414754, 0.28571428742366463,
                          0.22222198575724736, 0.18183564177371831, 0.15314054743587254,
                          0.14795904208617215);
#else  // error 2^-30
    return z * POLYNOMIAL(z, 0.666667764f, 0.399775435f, 0.298716651f);
#endif
}

// `logarithm` where x is positive and finite, and elsewhere what log(x) is there.
INLINE Vec with_limits_of_log(Vec x, Vec logarithm) {
    Vec limit = choose(x == 0, splat(-INFINITY), choose(x < 0, splat(NAN), x));
    return choose((x > 0) & (x < HIGHEST), logarithm, limit);
}

// log(x) + correction, for a correction that is tiny beside 1.
INLINE Vec corrected_log(Vec x, Vec correction) {
    LogParts parts = log_parts(x);
    Vec n = parts.exponent, f = parts.fraction, s = f / (2 + f);
    // Since 2s = f - s f, the leading term f is exact and the rounding errors are small beside it.
    Vec rest = mul_add(s, atanh_tail(s) - f, mul_add(n, splat(LN2_LOW), correction));
    return with_limits_of_log(x, mul_add(n, splat(LN2_HIGH), f + rest));
}

INLINE Vec vlog(Vec x) { return corrected_log(x, splat(0)); }

INLINE Vec vlog1p(Vec x) {
    Vec sum = 1 + x;
    return choose(sum == 1, x, corrected_log(sum, (x - (sum - 1)) / sum));
}

// log1p(x) for 0 <= x <= 1, which needs no range reduction.
INLINE Vec log1p_of_fraction(Vec x) {
    Vec s = x / (2 + x), z = s * s;
#if IS_DOUBLE  // error 2^-59
    Vec tail = z * POLYNOMIAL(z, 0.66666666666666304, 0.40000000000157209, 0.28571428547858739,
                              0.2222222396939863, 0.18181743937521043, 0.15386559638832328,
                              0.1330097750108903, 0.12106053985204876, 0.08340247683940291,
                              0.1701829550746384);
#else  // error 2^-27
    Vec tail = z * POLYNOMIAL(z, 0.666664132f, 0.400216962f, 0.279991961f, 0.280241528f);
#endif
    return mul_add(s, tail - x, x);
}

// c = r coth(r / k), for |r / k| <= ln(2) / 4, so that exp(2r / k) = (c + r) / (c - r). This needs
// half the terms of exp's own polynomial, and suits functions that have to divide anyway.
INLINE Vec coth_product(Vec r, T k) {
    const T j = 1 / k, jj = j * j;
#if IS_DOUBLE  // error 2^-60
    return POLYNOMIAL(r * r, k, 0.33333333333333204 * j, -0.022222222221609515 * j * jj,
                      0.0021164020225392655 * j * jj * jj,
                      -0.00021163393424517062 * j * jj * jj * jj,
                      2.1187049894980724e-05 * j * jj * jj * jj * jj);
#else  // error 2^-28
    return POLYNOMIAL(r * r, k, 0.3333325f * j, -0.022133932f * j * jj);
#endif
}

// Like ROUNDER, but the low bits are then the exponent field of 2^(n + offset).
#define EXPONENT_ROUNDER(offset) (ROUNDER + (EXPONENT_BIAS + (offset)))
INLINE Vec as_exponent(Vec rounded) { return (Vec)((Bits)rounded << MANTISSA_BITS); }

// With exp(2x) = 2^n (c + r) / (c - r), tanh(x) = (g (c + r) + r) / (g (c + r) + c) for
// g = (2^n - 1) / 2. One part of ln 2 is enough, since tanh flattens as n grows.
INLINE Vec vtanh(Vec x) {
    Vec size = at_most(absolute(x), splat(20));
    Vec rounded = mul_add(size, splat(2 * LOG2_E), splat(EXPONENT_ROUNDER(-1)));
    Vec r = mul_add(rounded - EXPONENT_ROUNDER(-1), splat((T)-0.34657359027997264), size);
    Vec c = coth_product(r, 1), g = as_exponent(rounded) - (T)0.5;
    return with_sign_of(x, mul_add(g, c + r, r) / mul_add(g, c + r, c));
}

INLINE Vec negative_absolute(Vec x) { return with_sign_of(splat(-1), x); }

// With exp(-x) = 2^n (c - r) / (c + r), sigmoid(x) = (c + r) / (c + r + 2^n (c - r)). Both sides of
// the fraction are scaled down, so that 2^n stays finite until the result is 0.
INLINE Vec vsigmoid(Vec x) {
    x = clamp(x, splat(EXP_UNDERFLOW), splat(40));
    Vec rounded = mul_add(x, splat(-LOG2_E), splat(EXPONENT_ROUNDER(-EXP_HEADROOM)));
    Vec n = rounded - EXPONENT_ROUNDER(-EXP_HEADROOM);
    Vec r = mul_add(n, splat(LN2_LOW), mul_add(n, splat(LN2_HIGH), x)), c = coth_product(r, 2);
    Vec above = (c + r) * EXP_HEADROOM_UNDO;
    return above / mul_add(as_exponent(rounded), c - r, above);
}

INLINE Vec vsoftplus(Vec x) {
    return at_least(x, splat(0)) + log1p_of_fraction(exp_of_negative(negative_absolute(x)));
}

#endif
