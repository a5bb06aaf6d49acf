// The activations that multiply x by a distribution function, and the normal one itself.
// Types: floats
#include <declops/formula.h>
#include <declops/pair.h>

// factor * exp(x) for x <= 0, also where the product is a normal number and exp(x) is not.
INLINE Vec decayed(Vec factor, Pair x) {
    Vec rounded = mul_add(x.high, splat(LOG2_E), splat(ROUNDER)), n = rounded - ROUNDER;
    Vec r = mul_add(n, splat(-LN2_HIGH), x.high) + mul_add(n, splat(-LN2_LOW), x.low);
    ExpParts parts = reduced_exp_parts(rounded, r);
    // The factors here are below e^8, so the product vanishes a little later than exp(x) does.
    return scaled_down(mul_add(factor, parts.fraction, factor), parts, x.high, EXP_UNDERFLOW - 2);
}

// The normal distribution. Its tail beyond `size` is exp(-size^2 / 2) / tail_divisor(size).

#define TAIL_END BY_PRECISION(15.0f, 40.0)  // from here on it underflows
#define PEAK_DENSITY ((T)0.3989422804014327)

// It starts at 2, and its slope rises to sqrt(2 pi). Only what the slope still lacks is fitted,
// which is so small a part that its rounding hardly shows.
INLINE Vec tail_divisor(Vec size) {
#if IS_DOUBLE  // error 2^-58
    Vec above = POLYNOMIAL(size, 0.9108591530252694, 1.2529741847558227, 0.8563035628877095,
                           0.373726893142473, 0.113685513085073, 0.02488737187589498,
                           0.003918488309132887, 0.00042909692445885, 2.985941851721315e-05,
                           1.0197464917229478e-06);
    Vec below = POLYNOMIAL(size, 1, 1.675575992645943, 1.3901043580226027, 0.7385933682740018,
                           0.27584731293528464, 0.07534573851405985, 0.015226269729914027,
                           0.002251318030283285, 0.000234060984982493, 1.5568740605348872e-05,
                           5.098732458639818e-07);
#else  // error 2^-25
    Vec above = POLYNOMIAL(size, 0.9108576f, 0.5598623f, 0.15776944f, 0.019394057f);
    Vec below = POLYNOMIAL(size, 1, 0.91461295f, 0.3950133f, 0.090985745f, 0.009698197f);
#endif
    return mul_add(size, (T)2.5066282746310007 - above / below, splat(2));
}

INLINE Vec tail_size(Vec x) { return at_most(absolute(x), splat(TAIL_END)); }
INLINE Vec times_bell(Vec factor, Vec size) {
    return decayed(factor, exact_product(size * (T)-0.5, size));
}

// erf(x) / x - 1 as a function of z = x^2 <= 1.
INLINE Vec erf_excess(Vec z) {
#if IS_DOUBLE  // error 2^-56
    return POLYNOMIAL(z, 0.12837916709551256, -0.3761263890318352, 0.11283791670944184,
                      -0.026866170643111427, 0.005223977606118504, -0.0008548325929321861,
                      0.00012055293577157444, -1.492471230652664e-05, 1.6447131617232896e-06,
                      -1.6206314032613041e-07, 1.3710981296872088e-08, -7.779469768502414e-10);
#else  // error 2^-29
    return POLYNOMIAL(z, 0.12837917f, -0.37612626f, 0.112835854f, -0.026853811f, 0.0051883277f,
                      -0.0008010194f, 7.8538644e-05f);
#endif
}

FORMULA(erf, x) {
    Vec size = tail_size(x * (T)1.4142135623730951), z = x * x;
    Vec outer = mul_add(-2 / tail_divisor(size), exp_of_negative(-z), splat(1));
    return choose(z <= 1, mul_add(x, erf_excess(z), x), with_sign_of(x, outer));
}

FORMULA(ndtr, x) {
    Vec size = tail_size(x), tail = times_bell(1 / tail_divisor(size), size);
    return choose(x < 0, tail, 1 - tail);
}

// Not by way of ndtr, whose exponential would magnify the rounding of x sqrt(2).
FORMULA(erfc, x) {
    Vec size = at_most(absolute(x), splat(TAIL_END * (T)0.7));
    Vec factor = 2 / tail_divisor(size * (T)1.4142135623730951);
    Vec tail = decayed(factor, exact_product(-size, size));
    return choose(x < 0, 2 - tail, tail);
}

// From here up the tail takes no digit from x, and would only be slow to underflow.
#define GELU_IS_LINEAR 10
FORMULA(gelu, x) {
    Vec size = tail_size(at_most(x, splat(GELU_IS_LINEAR)));
    return at_least(x, splat((T)-0.0)) - times_bell(size / tail_divisor(size), size);
}

FORMULA(gelu_bp, x, grad) {
    Vec size = tail_size(x);
    Vec below = times_bell(mul_add(size, splat(-PEAK_DENSITY), 1 / tail_divisor(size)), size);
    return grad * choose(x < 0, below, 1 - below);
}

// The logistic distribution: x * sigmoid(w), where w has the sign of x and `fall` is -|w|.

INLINE Vec logistic_gate(Vec x, Pair fall) {
    Vec gated = x / (1 + decayed(splat(1), fall));
    return choose(x < 0, decayed(gated, fall), gated);
}

// `stretch` is x times the slope of w.
INLINE Vec logistic_gate_slope(Vec stretch, Pair fall) {
    Vec e = decayed(splat(1), fall), square = mul_add(e, 2 + e, splat(1));
    Vec tilt = decayed(stretch / square, fall), gate = 1 / (1 + e);
    return choose(stretch < 0, decayed(((1 + stretch) + e) / square, fall), gate + tilt);
}

INLINE Pair silu_fall(Vec x) { return (Pair){negative_absolute(x), splat(0)}; }

FORMULA(silu, x) { return logistic_gate(x, silu_fall(x)); }
FORMULA(silu_bp, x, grad) { return grad * logistic_gate_slope(x, silu_fall(x)); }

// (1 + tanh(u)) / 2 is sigmoid(2u), so here w = sqrt(8 / pi) (x + 0.044715 x^3).
#define LINEAR pair_constant(1.5957691216057308, -9.96930880911092e-17)
#define CUBIC pair_constant(0.07135481627260025, -6.175149918155315e-19)

INLINE Pair gelu_fall(Vec x) {
    Vec size = tail_size(x);
    return pair_scale(pair_add(pair_scale(pair_scale(CUBIC, size), size), LINEAR), -size);
}

FORMULA(gelu_tanh, x) { return logistic_gate(x, gelu_fall(x)); }
FORMULA(gelu_tanh_bp, x, grad) {
    Pair fall = gelu_fall(x);
    Pair stretch = pair_add(pair_scale(fall, splat(-3)), pair_scale(LINEAR, -2 * tail_size(x)));
    return grad * logistic_gate_slope(with_sign_of(x, pair_round(stretch)), fall);
}
