// The activations and their gradients. Those that integers have too are in rectifiers.c.
// Types: floats
#include <declops/formula.h>

// grad * slope for a slope that comparisons chose, which would lose a NaN in x.
INLINE Vec chain(Vec x, Vec grad, Vec slope) { return grad * nan_where(x, slope); }
INLINE Vec pass_where(Vec x, Vec grad, Mask open) {
    return chain(x, grad, zero_unless(open, splat(1)));
}

FORMULA(cube_bp, x, grad) { return grad * (3 * x * x); }
FORMULA(relu_bp, x, grad, low) { return pass_where(x, grad, x > low); }
FORMULA(relu6_bp, x, grad, low) { return pass_where(x, grad, (x > low) & (x < 6)); }
FORMULA(hardtanh_bp, x, grad) { return pass_where(x, grad, absolute(x) <= 1); }

// With a slope of 0 the limit at -inf is 0, where the product would be NaN.
FORMULA(lrelu, x, alpha) { return choose(x < 0, zero_unless(alpha != 0, alpha * x), x); }
FORMULA(lrelu_bp, x, grad, alpha) { return chain(x, grad, choose(x < 0, alpha, splat(1))); }
FORMULA(lrelu_alpha_bp, x, grad) { return zero_unless(~(x >= 0), grad * x); }

FORMULA(thresholdedrelu, x, theta) { return zero_unless(~(x <= theta), x); }

FORMULA(elu, x, alpha) { return choose(x >= 0, x, alpha * expm1_of_moderate(x)); }
FORMULA(elu_bp, x, grad, alpha) {
    return choose(x >= 0, grad, grad * alpha * exp_of_negative(at_most(x, splat(0))));
}

#define SELU_SCALE ((T)1.0507009873554805)
#define SELU_SCALED_ALPHA ((T)1.7580993408473768)

FORMULA(selu, x) {
    return choose(x > 0, SELU_SCALE * x, SELU_SCALED_ALPHA * expm1_of_moderate(x));
}
FORMULA(selu_bp, x, grad) {
    Vec below = raised_exp_of_negative(x) * (SELU_SCALED_ALPHA * EXP_HEADROOM_UNDO);
    return grad * choose(x > 0, splat(SELU_SCALE), below);
}

// factor * sigmoid(x) * sigmoid(-x), without the cancellation of 1 - sigmoid(x).
INLINE Vec logistic_slope(Vec x, T factor) {
    Vec raised = raised_exp_of_negative(negative_absolute(x)), e = raised * EXP_HEADROOM_UNDO;
    return raised * (factor * EXP_HEADROOM_UNDO) / mul_add(e, 2 + e, splat(1));
}

FORMULA(sigmoid, x) { return vsigmoid(x); }
FORMULA(sigmoid_bp, x, grad) { return grad * logistic_slope(x, 1); }

FORMULA(hardsigmoid, x) { return clamp((x + (T)2.5) * (T)0.2, splat(0), splat(1)); }
FORMULA(hardsigmoid_bp, x, grad) {
    return chain(x, grad, zero_unless(absolute(x) <= (T)2.5, splat((T)0.2)));
}

FORMULA(tanh, x) { return vtanh(x); }
FORMULA(tanh_bp, x, grad) { return grad * logistic_slope(x + x, 4); }

FORMULA(rectifiedtanh, x) { return vtanh(at_least(x, splat(0))); }
FORMULA(rectifiedtanh_bp, x, grad) {
    return grad * zero_unless(~(x <= 0), logistic_slope(x + x, 4));
}

FORMULA(softplus, x) { return vsoftplus(x); }
FORMULA(softplus_bp, x, grad) { return grad * vsigmoid(x); }

FORMULA(softsign, x) {
    Vec size = at_most(absolute(x), splat(4 / EPSILON));
    return with_sign_of(x, size / (1 + size));
}
FORMULA(softsign_bp, x, grad) {
    const T unit = 0x1p-32f;  // scales the square, which would overflow before the slope is 0
    Vec size = absolute(x) * unit;
    return grad * (unit * unit / mul_add(size, 2 * unit + size, splat(unit * unit)));
}

FORMULA(crelu_bp, x, grad_positive, grad_negative) {
    return nan_where(x, choose(x > 0, grad_positive, zero_unless(x < 0, -grad_negative)));
}
