// What the reductions and their gradients do beside reducing.
// Types: floats
#include <declops/formula.h>

// From the squares of deviations that were multiplied by `scale`.
FORMULA(variance, squares, scale, divisor) { return squares / divisor / scale / scale; }
FORMULA(stdev, squares, scale, divisor) { return vsqrt(squares / divisor) / scale; }

FORMULA(where_tied, x, extreme, value) {
    return nan_where(extreme, zero_unless(x == extreme, value));
}

// x / y, but 0 where y is: the slope of a norm at its tip.
FORMULA(slope_of_norm, x, norm, grad) { return zero_unless(norm != 0, x / norm) * grad; }
FORMULA(norm1_bp, x, grad) { return nan_where(x, choose(x < 0, -grad, grad)); }
FORMULA(signed_where_tied, x, extreme, value) {
    Vec signed_value = zero_unless(x != 0, choose(x < 0, -value, value));
    return where_tied_of(absolute(x), extreme, signed_value);
}

// A p-norm is taken of |x| / unit. A unit of 0 or infinity is itself the norm.
INLINE Mask is_scalable(Vec unit) { return (unit != 0) & (unit != HIGHEST); }
FORMULA(in_units, x, unit) { return choose(is_scalable(unit), absolute(x) / unit, splat(1)); }
FORMULA(from_units, norm, unit) { return choose(is_scalable(unit), norm * unit, unit); }
FORMULA(p_norm_bp, x, slope, norm, grad) {
    return zero_unless((x != 0) & (norm != 0), with_sign_of(x, slope)) * grad;
}

FORMULA(deviation_times, x, centre, distance, factor, offset) {
    Vec deviation = x - centre - distance;
    Vec half = mul_add(x, splat(0.5), centre * (T)-0.5);  // for where that overflows
    return choose(absolute(deviation) < HIGHEST, mul_add(deviation, factor, offset),
                  mul_add(half * factor, splat(2), offset));
}
