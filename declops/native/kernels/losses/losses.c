// The losses of a prediction p for a label z.
// Types: floats
#include <declops/formula.h>
#include <declops/pair.h>

// A weight of 0 masks its loss, even a NaN.
FORMULA(weighted, loss, weight) { return zero_unless(weight != 0, loss * weight); }

// The square alone may overflow where its share of a mean does not.
FORMULA(weighted_square, p, z, weight) {
    return zero_unless(weight != 0, (p - z) * weight * (p - z));
}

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
    Pair sum = exact_sum(a, b);
    return corrected_log(sum.high, sum.low / sum.high);
}

FORMULA(log_loss, p, z, epsilon) {
    Mask small = p < (T)0.5;  // and so 1 - p is not exact
    Vec other = log_of_sum(choose(small, splat(1), 1 - p), choose(small, epsilon - p, epsilon));
    return 0 - labelled(z, log_of_sum(p, epsilon)) - labelled(1 - z, other);
}

// What softplus(p) and softplus(-p) share: they differ only in their linear parts.
INLINE Vec softplus_curve(Vec p) {
    return log1p_of_fraction(exp_of_negative(negative_absolute(p)));
}

FORMULA(sigmoid_cross_entropy, p, z) {
    return labelled(z, at_least(-p, splat(0))) + labelled(1 - z, at_least(p, splat(0))) +
           softplus_curve(p);
}

FORMULA(weighted_cross_entropy, p, z, weight) {
    Vec curve = softplus_curve(p);
    return labelled(1 - z, at_least(p, splat(0)) + curve) +
           labelled(weight * z, at_least(-p, splat(0)) + curve);
}

// Here the prediction is the logarithm of a rate.
FORMULA(poisson_loss, p, z) {
    Vec rate = vexp(p);
    return choose(p == HIGHEST, nan_where(z, rate), rate - labelled(z, p));
}

// An estimate of log(z!).
FORMULA(stirling, z) {
    Vec logarithm = vlog(z), half_log_two_pi = splat((T)0.9189385332046728);
    Vec estimate = mul_add(z, logarithm - 1, mul_add(logarithm, splat(0.5), half_log_two_pi));
    return zero_unless(z != 0, estimate);
}
