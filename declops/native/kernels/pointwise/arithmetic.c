// Arithmetic on two arrays, and its gradients. Integers wrap around.
// Types: numbers
#include <declops/formula.h>

FORMULA(add, x, y) { return x + y; }
FORMULA(subtract, x, y) { return x - y; }
FORMULA(multiply, x, y) { return x * y; }
FORMULA(negative, x) { return -x; }
FORMULA(squared_difference, x, y) { return (x - y) * (x - y); }
FORMULA(maximum, x, y) { return maximum(x, y); }
FORMULA(minimum, x, y) { return minimum(x, y); }
#if IS_SIGNED
FORMULA(sign, x) {
    return nan_where(x, zero_unless(x > 0, splat(1)) - zero_unless(x < 0, splat(1)));
}
#endif

#if IS_FLOAT
FORMULA(divide, x, y) { return x / y; }
FORMULA(divide_no_nan, x, y) { return zero_unless(y != 0, x / y); }
FORMULA(axpy, x, y, alpha) { return mul_add(alpha, x, y); }

// x, or 0 where the mask is 0: whatever x is there, a NaN too.
FORMULA(masked, x, mask) { return zero_unless(mask != 0, x); }

// Dividing twice keeps y * y from leaving the range of T.
FORMULA(divisor_bp, x, y, grad) { return -grad * (x / y) / y; }
FORMULA(squared_difference_bp, x, y, grad) { return 2 * (grad * (x - y)); }
FORMULA(grad_if_at_least, x, y, grad) {
    return nan_where(x, nan_where(y, zero_unless(x >= y, grad)));
}
FORMULA(grad_if_below, x, y, grad) { return nan_where(x, nan_where(y, zero_unless(x < y, grad))); }
#endif
