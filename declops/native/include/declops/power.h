// Powers, and the logarithm and exponential of extra precision that they are made of: exp turns
// an absolute error of its argument into a relative one, and so magnifies it up to 700 times.
#ifndef DECLOPS_POWER_H
#define DECLOPS_POWER_H

#include "pair.h"

// log(x) with a dozen more bits than T has, for finite x > 0.
INLINE Pair pair_log(Vec x) {
    LogParts parts = log_parts(x);
    Vec n = parts.exponent, f = parts.fraction;
    // log(1 + f) = 2s + 2s^3/3 + 2s^5/5 + ..., with s = f / (2 + f).
    Pair divisor = ordered_sum(splat(2), f);
    Vec inverse = 1 / divisor.high, quotient = f * inverse;
    Pair back = pair_scale(divisor, quotient);
    Pair s = {quotient, ((f - back.high) - back.low) * inverse};
    Pair square = pair_multiply(s, s);
    Vec z = square.high;
#if IS_DOUBLE
    Vec rest = z * POLYNOMIAL(z, 2. / 5, 2. / 7, 2. / 9, 2. / 11, 2. / 13, 2. / 15, 2. / 17,
                              2. / 19, 2. / 21, 2. / 23, 2. / 25);
#else
    Vec rest = z * POLYNOMIAL(z, 2.f / 5, 2.f / 7, 2.f / 9, 2.f / 11, 2.f / 13);
#endif
    Pair two_thirds = pair_constant(2.0 / 3, 3.700743415417188e-17);
    Pair tail = pair_multiply(pair_multiply(s, square),
                              ordered_sum(two_thirds.high, two_thirds.low + rest));
    Pair series = ordered_sum(2 * s.high, tail.high);
    Pair sum = ordered_sum(n * LN2_HIGH, series.high);
    Vec low = mul_add(n, splat(LN2_LOW), series.low + mul_add(splat(2), s.low, tail.low));
    return ordered_sum(sum.high, sum.low + low);
}

// factor * exp(x), which is right even where exp(x) alone is out of range. The exponential is
// within 0.8 ulp, so it is exact where T can hold it.
INLINE Vec times_exp(Vec factor, Pair x) {
    const Vec reach = splat(BY_PRECISION(170, 1400));
    Vec high = clamp(x.high, -reach, reach), low = zero_unless(high == x.high, x.low);
    Vec rounded = mul_add(high, splat(LOG2_E), splat(ROUNDER)), n = rounded - ROUNDER;
    Pair r = ordered_sum(mul_add(n, splat(-LN2_HIGH), high), mul_add(n, splat(-LN2_LOW), low));
    Pair line = ordered_sum(splat(1), r.high);
    Vec rest = mul_add(r.high * r.high, exp_curvature(r.high), mul_add(r.low, line.high, line.low));
    Vec product = mul_add(factor, line.high, factor * rest);
    return times_power_of_two(product, reduced_exp_parts(rounded, splat(0)));
}

// From this exponent on, every power but that of 1 is out of range.
#define SATURATED 0x1p70f

// y log(x) for x >= 0, as an argument of `times_exp`.
INLINE Pair log_of_power(Vec x, Vec y) {
    Pair logarithm = pair_log(x);
    logarithm.high = with_limits_of_log(x, logarithm.high);
    return pair_scale(logarithm, clamp(y, splat(-SATURATED), splat(SATURATED)));
}

// The commonest exponents need only one operation.
INLINE Mask is_simple_exponent(Vec y) { return (y == 2) | (y == 0.5f) | (absolute(y) == 1); }
INLINE Vec simple_power(Vec x, Vec y) {
    Vec result = choose(y == 2, x * x, x);
    if (any_lane(y == -1)) result = choose(y == -1, 1 / x, result);
    // Unlike sqrt, pow takes -0 and -inf as positive.
    Vec radicand = choose(x == LOWEST, -x, x + 0);
    return any_lane(y == 0.5f) ? choose(y == 0.5f, vsqrt(radicand), result) : result;
}

// C's pow, within 1 ulp.
INLINE Vec vpow(Vec x, Vec y) {
    Mask simple = is_simple_exponent(y);
    Mask is_ordinary = (x > 0) & (x < HIGHEST) & (absolute(y) < SATURATED) & ~simple;
    if (!any_lane(~is_ordinary)) return times_exp(splat(1), pair_scale(pair_log(x), y));
    if (!any_lane(~simple)) return simple_power(x, y);
    Vec result = times_exp(splat(1), log_of_power(absolute(x), y));
    result = with_sign_of(zero_unless(is_odd(y), x), result);
    result = choose((x < 0) & (x > LOWEST) & ~is_whole(y), splat(NAN), result);
    result = choose((x == 1) | (y == 0), splat(1), result);
    return any_lane(simple) ? choose(simple, simple_power(x, y), result) : result;
}

#endif
