// The losses that have one value for each element, and their gradients.
// Types: floats
#include <declops/formula.h>

// A term that is absent, even if infinite, where its weight is 0.
INLINE Vec weighted(Vec weight, Vec term) {
    return zero_unless((weight != 0) | is_nan(term), weight * term);
}

FORMULA(poisson_loss, events, log_rate) {
    Vec rate = vexp(log_rate);
    return choose(log_rate == HIGHEST, nan_where(events, rate), rate - weighted(events, log_rate));
}

FORMULA(stirling, events) {
    Vec logarithm = vlog(events), half_log_two_pi = splat((T)0.9189385332046728);
    Vec estimate = mul_add(events, logarithm - 1, mul_add(logarithm, splat(0.5), half_log_two_pi));
    return zero_unless(events != 0, estimate);
}

FORMULA(weighted_cross_entropy, target, logit, weight) {
    // softplus(x) and softplus(-x) differ only in their linear part.
    Vec curve = log1p_of_fraction(exp_of_negative(negative_absolute(logit)));
    return weighted(1 - target, at_least(logit, splat(0)) + curve) +
           weighted(weight * target, at_least(-logit, splat(0)) + curve);
}
