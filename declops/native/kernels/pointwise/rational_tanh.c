// rationaltanh and its gradient. The slope falls as the fifth power of x and squares a
// polynomial, so plain arithmetic would be off by more than 4 ulp.
// Types: floats
#include <declops/formula.h>
#include <declops/pair.h>

#define ONE pair_constant(1, 0)

// d - 1 = u + u^2 + 1.41645 u^4, with u = 2 size / 3.
INLINE Pair excess(Vec size) {
    Pair sum = pair_scale(pair_constant(0.2797925925925926, -1.4474018691409447e-19), size);
    sum = pair_add(pair_scale(sum, size), pair_constant(4.0 / 9, 2.4671622769447922e-17));
    sum = pair_add(pair_scale(sum, size), pair_constant(2.0 / 3, 3.700743415417188e-17));
    return pair_scale(sum, size);
}

// 1.7159 (2/3) (1 + 2u + 4 * 1.41645 u^3)
INLINE Pair slope_numerator(Vec size) {
    Pair sum = pair_scale(pair_constant(1.9203844385185185, 4.119503618885237e-17), size);
    sum = pair_add(pair_scale(sum, size), pair_constant(1.5252444444444444, 4.172464842769033e-17));
    return pair_add(pair_scale(sum, size), pair_constant(1.1439333333333332, 8.68046375520256e-17));
}

FORMULA(rationaltanh, x) {
    Pair above = excess(at_most(absolute(x), splat(1e5f)));  // the limit is reached before this
    Pair scaled = pair_multiply(above, pair_constant(1.7159, 1.9184653865522706e-17));
    return with_sign_of(x, pair_round(scaled) / pair_round(pair_add(above, ONE)));
}

FORMULA(rationaltanh_bp, x, grad) {
    Vec size = absolute(x);
    Pair n = slope_numerator(size), d = pair_add(excess(size), ONE);
    Vec slope = (n.high + (n.low - 2 * n.high * (d.low / d.high))) / d.high / d.high;
    // From here on the slope underflows, and soon d overflows.
    return grad * zero_unless(~(size > BY_PRECISION(2e9f, 1e66)), slope);
}
