// What the reductions and their gradients do beside folding.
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
    return mul_add(x - centre - distance, factor, offset);
}

ARGUMENTS(Others, const T *x; T *y; i64 rows; i64 length);

// The product of what comes before an element times that of what comes after it.
static void multiply_others(const Others *args, i64 begin, i64 end) {
    for (i64 row = begin, length = args->length; row < end; row++) {
        const T *x = args->x + row * length;
        T *y = args->y + row * length;
        f64 before = 1, after = 1;
        for (i64 k = 0; k < length; before *= x[k++]) y[k] = before;
        for (i64 k = length - 1; k >= 0; after *= x[k--]) y[k] *= after;
    }
}

KERNEL(product_of_others, Others) {
    PARALLEL_FOR(args->rows, grain_for(8 * args->length), multiply_others, args);
}
