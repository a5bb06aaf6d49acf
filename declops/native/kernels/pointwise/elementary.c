// Elementary functions of floats. Those that integers have too are in whole_powers.c.
// Types: floats
#include <declops/formula.h>
#include <declops/power.h>

FORMULA(floor, x) { return vfloor(x); }
FORMULA(rint, x) { return vrint(x); }
FORMULA(sqrt, x) { return vsqrt(x); }
FORMULA(exp, x) { return vexp(x); }
FORMULA(expm1, x) { return vexpm1(x); }
FORMULA(log, x) { return vlog(x); }
FORMULA(log1p, x) { return vlog1p(x); }

FORMULA(abs, x) { return absolute(x); }
FORMULA(abs_bp, x, grad) {
    return grad * nan_where(x, zero_unless(x != 0, with_sign_of(x, splat(1))));
}

FORMULA(power, x, y) { return vpow(x, y); }

// A power that is constant has the slope 0, where the products would be 0 * inf.
FORMULA(power_base_bp, x, y, grad) {
    return grad * zero_unless(y != 0, y * vpow(x, y - 1));
}
FORMULA(power_exponent_bp, x, y, grad) {
    return grad * zero_unless(~((x == 0) & (y >= 0)), vpow(x, y) * vlog(x));
}
