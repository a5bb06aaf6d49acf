// Elementary functions of floats. Those that integers have too are in whole_powers.c.
// Types: floats
#include <declops/formula.h>
#include <declops/power.h>

FORMULA(floor, x) { return vfloor(x); }
FORMULA(ceil, x) { return vceil(x); }
FORMULA(trunc, x) { return vtrunc(x); }
FORMULA(rint, x) { return vrint(x); }
FORMULA(sqrt, x) { return vsqrt(x); }
FORMULA(exp, x) { return vexp(x); }
FORMULA(expm1, x) { return vexpm1(x); }
FORMULA(log, x) { return vlog(x); }
FORMULA(log1p, x) { return vlog1p(x); }

// In these, a whole power of the base comes out exact.
FORMULA(exp2, x) {
    x = clamp(x, splat(EXP_UNDERFLOW * LOG2_E), splat(EXP_OVERFLOW * LOG2_E));
    Vec rounded = x + ROUNDER, r = (x - (rounded - ROUNDER)) * (T)0.6931471805599453;
    ExpParts parts = reduced_exp_parts(rounded, r);
    Vec mantissa = zero_unless(~(x <= EXP_VANISHES * LOG2_E), 1 + parts.fraction);
    return times_power_of_two(mantissa, parts);
}
FORMULA(log2, x) {
    LogParts parts = log_parts(x);
    Vec f = parts.fraction, logarithm = mul_add(f / (2 + f), atanh_tail(f / (2 + f)) - f, f);
    return with_limits_of_log(x, mul_add(logarithm, splat(LOG2_E), parts.exponent));
}
FORMULA(log10, x) {
    // log10(2) is in two parts, as ln 2 is.
    const T high = BY_PRECISION(0x1.344p-2f, 0x1.34413509f4p-2);
    const T low = BY_PRECISION(0x1.3509f8p-18f, 0x1.cff7988f8959bp-41);
    const Pair log10_e = pair_constant(0.4342944819032518, 1.098319650216765e-17);
    LogParts parts = log_parts(x);
    Vec n = parts.exponent, f = parts.fraction, s = f / (2 + f);
    Pair lead = pair_scale(log10_e, f), sum = ordered_sum(n * high, lead.high);
    Vec rest = mul_add(s * (atanh_tail(s) - f), log10_e.high, mul_add(n, splat(low), lead.low));
    return with_limits_of_log(x, sum.high + (sum.low + rest));
}

// The size of x is 8^n m. Newton's steps towards the inverse root of m need no division, and the
// last has an exact residual, so the root of a cube is exact.
FORMULA(cbrt, x) {
    const T third = 1.0 / 3;
    Vec size = absolute(x);
    LogParts parts = log_parts(size);
    Vec rounded = mul_add(parts.exponent, splat(third), splat(ROUNDER));
    Vec left = mul_add(rounded - ROUNDER, splat(-3), parts.exponent);  // -1, 0 or 1
    Vec m = (1 + parts.fraction) * POLYNOMIAL(left, 1, 0.75, 0.25);
    Vec inverse = POLYNOMIAL(left, 1, -0.23311026, 0.026810788) *  // error 2^-17
                  POLYNOMIAL(parts.fraction, 1.0000031, -0.33325342, 0.22167603, -0.17611314,
                             0.15960727, -0.10551701);
    if (IS_DOUBLE) inverse += inverse * third * (1 - m * inverse * (inverse * inverse));
    Vec root = m * (inverse * inverse);
    Pair cube = pair_scale(exact_product(root, root), root);
    root = mul_add((m - cube.high) - cube.low, inverse * inverse * third, root);
    root *= power_of_two((Mask)rounded - (Mask)splat(ROUNDER));
    return choose((size > 0) & (size < HIGHEST), with_sign_of(x, root), x);
}

FORMULA(logaddexp, x, y) {
    Vec gap = zero_unless(x != y, negative_absolute(x - y));  // equal infinities have none
    return maximum(x, y) + log1p_of_fraction(exp_of_negative(gap));
}

// A power of two keeps the squares in range.
FORMULA(hypot, x, y) {
    Vec larger = maximum(absolute(x), absolute(y));
    Vec scale = choose(larger > BY_PRECISION(0x1p60f, 0x1p500),
                       splat(BY_PRECISION(0x1p-70f, 0x1p-600)), splat(1));
    scale = choose(larger < BY_PRECISION(0x1p-50f, 0x1p-450),
                   splat(BY_PRECISION(0x1p90f, 0x1p700)), scale);
    Vec u = x * scale, v = y * scale, length = vsqrt(mul_add(u, u, v * v)) / scale;
    return choose((absolute(x) == HIGHEST) | (absolute(y) == HIGHEST), splat(HIGHEST), length);
}

FORMULA(copysign, x, y) { return with_sign_of(y, absolute(x)); }
SCALAR_FORMULA(u8, is_infinite, x) { return (x == HIGHEST) | (x == LOWEST); }
SCALAR_FORMULA(u8, is_finite, x) { return (x < HIGHEST) & (x > LOWEST); }

FORMULA(abs, x) { return absolute(x); }
FORMULA(abs_bp, x, grad) {
    return grad * nan_where(x, zero_unless(x != 0, with_sign_of(x, splat(1))));
}

FORMULA(power, x, y) { return vpow(x, y); }
// Unlike a square root, it is positive at -0 and -inf.
FORMULA(power_of_a_half, x) { return absolute(vsqrt(choose(x == -(T)INFINITY, -x, x))); }

// A power that is constant has the slope 0, where the products would be 0 * inf.
FORMULA(power_base_bp, x, y, grad) {
    return grad * zero_unless(y != 0, y * vpow(x, y - 1));
}
FORMULA(power_exponent_bp, x, y, grad) {
    return grad * zero_unless(~((x == 0) & (y >= 0)), vpow(x, y) * vlog(x));
}
