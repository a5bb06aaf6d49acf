// The unweighted losses of a prediction p for a label z.
// Types: floats
#include <declops/formula.h>

FORMULA(absolute_difference, p, z) { return absolute(p - z); }

FORMULA(huber, p, z, delta) {
    Vec error = absolute(p - z);
    return choose(error <= delta, error / 2 * error, delta * (error - delta / 2));
}

FORMULA(hinge, p, z) { return at_least(1 - (2 * z - 1) * p, splat(0)); }

// A label of 0 times an infinite logarithm is 0.
INLINE Vec labelled(Vec z, Vec logarithm) {
    return zero_unless((z != 0) | (absolute(logarithm) != HIGHEST), z * logarithm);
}

// log(a + b), with what the addition rounds away, which is all that matters beside 1.
INLINE Vec log_of_sum(Vec a, Vec b) {
    Vec sum = a + b, b_part = sum - a;
    return corrected_log(sum, ((a - (sum - b_part)) + (b - b_part)) / sum);
}

FORMULA(log_loss, p, z, epsilon) {
    Mask small = p < (T)0.5;  // and so 1 - p is not exact
    Vec other = log_of_sum(choose(small, splat(1), 1 - p), choose(small, epsilon - p, epsilon));
    return 0 - labelled(z, log_of_sum(p, epsilon)) - labelled(1 - z, other);
}

FORMULA(sigmoid_cross_entropy, p, z) {
    Vec tail = log1p_of_fraction(exp_of_negative(negative_absolute(p)));
    return labelled(z, at_least(-p, splat(0))) + labelled(1 - z, at_least(p, splat(0))) + tail;
}
