// The activations that multiply x by a distribution function, and the normal one itself.
// Types: floats
#include <declops/formula.h>
#include <declops/pair.h>

// factor * exp(x) for x <= 0, also where the product is a normal number and exp(x) is not.
INLINE Vec decayed(Vec factor, Pair x) {
    ExpParts parts = exp_parts(x.high);
    Vec fraction = parts.fraction + mul_add(x.low, parts.fraction, x.low);
    // The factors here are below e^8, so the product vanishes a little later than exp(x) does.
    return scaled_down(mul_add(factor, fraction, factor), parts, x.high, EXP_UNDERFLOW - 2);
}

// The normal distribution. Its tail beyond `size` is
//     exp(-size^2 / 2) * tail_shape(size / (size + TAIL_PIVOT)) / (size + TAIL_PIVOT).

#define TAIL_PIVOT BY_PRECISION(3.0f, 4.0)
#define TAIL_END BY_PRECISION(15.0f, 40.0)  // from here on it underflows
#define PEAK_DENSITY ((T)0.3989422804014327)

INLINE Vec tail_shape(Vec ratio) {
    Vec t = ratio - (T)0.5;
#if IS_DOUBLE  // error 2^-55
    return POLYNOMIAL(t, 0.7552851304157515, -1.2157932839437842, 1.5485496029688788,
                      -1.4921748636773093, 0.9663451982504621, -0.24128604692774072,
                      -0.22270031112744804, 0.20874476212898266, 0.0341361270303225,
                      -0.11832059435605609, -0.0019536195851785824, 0.07197615296479154,
                      0.0029283840110189106, -0.04849768631188382, -0.01024268597187556,
                      0.03349199531253928, 0.017308721155804806, -0.02056384683142045,
                      -0.0202471734429417, 0.008534560143977266, 0.015394702309764707,
                      -0.000843161088761406, -0.005140393099404867);
#else  // error 2^-25
    return POLYNOMIAL(t, 0.7290837f, -1.0186644f, 0.9200705f, -0.37806413f, -0.16738433f,
                      0.22197928f, 0.064865015f, -0.12124374f, -0.051045496f, 0.027908191f);
#endif
}

// The tail without its exponential.
INLINE Vec scaled_tail(Vec size) {
    return tail_shape(size / (size + TAIL_PIVOT)) / (size + TAIL_PIVOT);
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
    Vec outer = mul_add(-2 * scaled_tail(size), exp_of_negative(-z), splat(1));
    return choose(z <= 1, mul_add(x, erf_excess(z), x), with_sign_of(x, outer));
}

// Up to here the tail is more accurate as a half less the middle.
#define TAIL_START ((T)0.75)
INLINE Vec half_less_middle(Vec size) {
    Vec scaled = size * (T)0.35355339059327376;
    return mul_add(-scaled, erf_excess(size * (T)0.5 * size), (T)0.5 - scaled);
}

FORMULA(ndtr, x) {
    Vec size = tail_size(x);
    Vec tail = choose(size < TAIL_START, half_less_middle(size),
                      times_bell(scaled_tail(size), size));
    return choose(x < 0, tail, 1 - tail);
}

// Not by way of ndtr, whose exponential would magnify the rounding of x sqrt(2).
FORMULA(erfc, x) {
    Vec size = at_most(absolute(x), splat(TAIL_END * (T)0.7));
    Vec factor = 2 * scaled_tail(size * (T)1.4142135623730951);
    Vec tail = choose(size < (T)0.5, mul_add(-size, erf_excess(size * size), 1 - size),
                      decayed(factor, exact_product(-size, size)));
    return choose(x < 0, 2 - tail, tail);
}

// From here up the tail takes no digit from x, and would only be slow to underflow.
#define GELU_IS_LINEAR 10
FORMULA(gelu, x) {
    Vec size = tail_size(at_most(x, splat(GELU_IS_LINEAR))), ratio = size / (size + TAIL_PIVOT);
    Vec lost = choose(size < TAIL_START, size * half_less_middle(size),
                      times_bell(ratio * tail_shape(ratio), size));
    return at_least(x, splat((T)-0.0)) - lost;
}

FORMULA(gelu_bp, x, grad) {
    Vec size = tail_size(x);
    Mask inner = size < TAIL_START;
    Vec factor = mul_add(size, splat(-PEAK_DENSITY), zero_unless(~inner, scaled_tail(size)));
    Vec below = times_bell(factor, size) + zero_unless(inner, half_less_middle(size));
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
