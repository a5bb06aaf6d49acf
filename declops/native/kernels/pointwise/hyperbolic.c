// The hyperbolic functions and their inverses, but for tanh, which is an activation.
// Types: floats
#include <declops/formula.h>

// Beyond this exp(-x) is nothing beside exp(x), which overflows a little before its half does.
#define FAR 40
INLINE Vec with_far_lanes(Vec size, Vec near) {
    if (!any_lane(size > FAR)) return near;
    Vec root = vexp(size / 2);
    return choose(size > FAR, root / 2 * root, near);
}

FORMULA(sinh, x) {
    Vec size = absolute(x), rise = expm1_of_moderate(at_most(size, splat(FAR)));
    return with_sign_of(x, with_far_lanes(size, (rise + rise / (rise + 1)) / 2));
}

FORMULA(cosh, x) {
    Vec size = absolute(x), growth = vexp(size);
    return with_far_lanes(size, (growth + 1 / growth) / 2);
}

// log(1 + excess); or log(2 size), where that is as good and the excess might overflow.
INLINE Vec area(Vec size, Vec excess) {
    Mask huge = size > 1 / EPSILON;
    return vlog1p(choose(huge, size, excess)) + zero_unless(huge, splat((T)0.6931471805599453));
}

FORMULA(arcsinh, x) {
    Vec size = absolute(x), square = x * x;
    return with_sign_of(x, area(size, size + square / (1 + vsqrt(1 + square))));
}

FORMULA(arccosh, x) {
    Vec above = x - 1;
    return choose(x < 1, splat(NAN), area(x, above + vsqrt(above * (x + 1))));
}

FORMULA(arctanh, x) {
    Vec size = absolute(x);
    return with_sign_of(x, vlog1p(2 * size / (1 - size)) / 2);
}
