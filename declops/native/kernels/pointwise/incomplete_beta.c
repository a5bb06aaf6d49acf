// The regularised incomplete beta function I(a, b, x), where y = 1 - x; and its limit, the
// incomplete gamma function.
// Types: f64
#include <declops/formula.h>
#include <declops/gamma.h>

#define INVERSE_ROOT_TWO_PI 0.3989422804014327

typedef struct {
    Vec a, b, x, y;
    Vec shortfall;  // a - (a + b) x, which is positive below the mean
} Point;

// I(a, b, x) = 1 - I(b, a, y)
INLINE Point mirrored(Mask where, Point p) {
    return (Point){choose(where, p.b, p.a), choose(where, p.a, p.b), choose(where, p.y, p.x),
                   choose(where, p.x, p.y), choose(where, -p.shortfall, p.shortfall)};
}

// Lanes that are not `valid` get a harmless point.
INLINE Point point_at(Mask valid, Vec a, Vec b, Vec x) {
    // Where the sum overflows the function is a step, and only the ratio of a and b places it.
    Vec shrink = choose(a + b == HIGHEST, splat(0.5), splat(1));
    a = choose(valid, a * shrink, splat(1));
    b = choose(valid, b * shrink, splat(1));
    x = choose(valid, x, splat(0.5));
    // Near the mean the shortfall cancels, so its terms are exact.
    Vec room = choose(a + b > 0x1p900, splat(0x1p-64), splat(1));
    Pair mass = pair_scale(exact_sum(a * room, b * room), x);
    return (Point){a, b, x, 1 - x, ((a * room - mass.high) - mass.low) / room};
}

// a (u - log(1 + u)), where 1 + u = total * x / a = 1 - shortfall / a.
INLINE Vec deviance(Vec a, Vec total, Vec x, Vec shortfall) {
    Vec u = -shortfall / a, s = u / (2 + u);
    Mask faint = total * x < 0x1p-960;
    Vec ratio = total * choose(faint, x * 0x1p100, x) / a;
    Vec logarithm = vlog(clamp(ratio, splat(DBL_MIN), splat(DBL_MAX))) -
                    zero_unless(faint, splat(69.31471805599453));
    return choose(absolute(s) < 0.17, a * s * (u - atanh_tail(s)), -shortfall - a * logarithm);
}

// (a / e)^a / gamma(a + 1) = factor * exp(exponent) / sqrt(2 pi), both of moderate size.
typedef struct {
    Vec factor, exponent;
} Peak;

INLINE Peak peak_of(Vec a) {
    Mask small = a < ASYMPTOTIC;
    if (!any_lane(small)) return (Peak){1 / vsqrt(a), -stirling_remainder(a)};
    Vec raised = choose(small, a + ASYMPTOTIC, a), inverse = 1 / raised, product = splat(1);
    UNROLL for (int k = 1; k < ASYMPTOTIC; k++) product *= (a + (T)k) * inverse;
    Vec shift = mul_add(a, vlog(at_least(a * inverse, splat(DBL_MIN))), splat(ASYMPTOTIC));
    return (Peak){choose(small, product, splat(1)) / vsqrt(raised),
                  zero_unless(small, shift) - stirling_remainder(raised)};
}

// x^a y^b / (a B(a, b)), in a form where the large logarithms have cancelled beforehand.
static Vec leading_term(Point p) {
    Vec total = p.a + p.b;
    Peak a = peak_of(p.a), b = peak_of(p.b), both = peak_of(total);
    Vec fall = deviance(p.a, total, p.x, p.shortfall) + deviance(p.b, total, p.y, -p.shortfall);
    Vec factor = INVERSE_ROOT_TWO_PI * (a.factor / both.factor) * (b.factor * (p.b / total));
    return times_exp(factor, exact_sum(a.exponent + b.exponent - both.exponent, -fall));
}

// leading_term / I, for x <= (a + 1) / (a + b + 2): the even part of the classic continued
// fraction, in Didonato and Morris's form, summed by Steed's method. A lane stops changing once it
// has converged, so that its neighbours have no say in its result.
INLINE Vec continued_fraction(Point p, Mask open) {
    enum { MOST_ROUNDS = 10000 };  // several times what NEARLY_NORMAL leaves necessary
    Vec a = p.a, x = p.x, lead = p.shortfall + 1, before = 1 / (a + 1);
    Vec sum = lead * before, rise = (a + p.b) * x * before, ratio = splat(0), carried = splat(1);
    for (Vec m = splat(1); any_lane(open) && m[0] < MOST_ROUNDS; m += 1) {
        Vec after = 1 / (a + (2 * m + 1)), share = (a + m) * after;
        Vec fall = (p.b - m) * x * before * m, numerator = rise * fall;
        Vec denominator = mul_add(share, mul_add(m, 1 + p.y, lead), m + fall);
        ratio = 1 / mul_add(numerator, ratio, denominator);
        Vec change = numerator * carried * ratio;
        sum += zero_unless(open, change);
        open &= absolute(change) > EPSILON * sum;
        carried = -change * ratio;
        rise = share * ((a + p.b + m) * x);
        before = after;
    }
    return sum;
}

// Below this a, 1 - I is small enough to lose digits when it is found by subtraction.
#define SMALL_PARAMETER 0x1p-5

// log(gamma(x + a) / gamma(x)) for x >= 1 and a small a, by Taylor's series about the middle.
static Vec log_gamma_rise(Vec x, Vec a) {
    Vec half = a * 0.5, middle = x + half, sum = splat(0);
    for (int k = 7; k > 1; k -= 2)
        sum = (sum + TYPED(hurwitz_zeta)(splat(k), middle) / (T)k) * half * half;
    return a * (TYPED(digamma)(middle) - sum);
}

// 1 - I for a small a and x as above, from the power series in x with its first term taken out.
static Vec small_complement(Point p, Mask open) {
    Vec a = p.a, term = splat(1), sum = splat(0);
    for (Vec n = splat(1); any_lane(open); n += 1) {  // the terms fall faster than 0.6^n
        term *= (n - p.b) * p.x / n;
        sum += zero_unless(open, term / (a + n));
        open &= absolute(term) > EPSILON / 16;
    }
    // The first term is b / (a + b) * exp(exponent).
    Vec exponent = a * vlog(p.x) + (log_gamma_rise(1 + p.b, a) - log_gamma_rise(splat(1), a));
    Vec growth = vexpm1(exponent), total = a + p.b;
    return a / total - p.b / total * mul_add(1 + growth, a * sum, growth);
}

// From this variance ab / (a + b) up, the saddle point approximation is good to 1e-14.
#define NEARLY_NORMAL 1e7

// (2 (u - log(1 + u)) / u^2 - 1) / u, for |u| < 0.013.
INLINE Vec skew(Vec u) {
    return POLYNOMIAL(u, -2. / 3, 2. / 4, -2. / 5, 2. / 6, -2. / 7, 2. / 8, -2. / 9, 2. / 10,
                      -2. / 11);
}

// Lugannani and Rice's I = Phi(w) + phi(w) (1 / w - 1 / z), with z the standard score and w the
// signed root of twice the deviance. Writing w^2 = z^2 (1 + tilt z) removes the pole at the mean.
static Vec saddle_point(Point p, Vec variance) {
    Vec spread = vsqrt(variance), z = clamp(-p.shortfall / spread, splat(-40), splat(40));
    Vec per_a = spread / p.a, per_b = spread / p.b, total = p.a + p.b;
    Vec tilt = p.b / total * per_a * skew(z * per_a) - p.a / total * per_b * skew(-z * per_b);
    Vec stretch = vsqrt(1 + tilt * z), w = z * stretch, normal = w;
    for (int lane = 0; lane < LANES; lane++) normal[lane] = erfc(w[lane] * -0.7071067811865476) / 2;
    return normal - INVERSE_ROOT_TWO_PI * vexp(-0.5 * w * w) * tilt / (stretch * (1 + stretch));
}

INLINE Mask is_positive_and_finite(Vec a) { return (a > 0) & (a < HIGHEST); }

// The distribution's mass is all at 0 or all at 1 in the limits of a and b.
INLINE Vec at_the_edges(Vec a, Vec b, Vec x) {
    Mask at_zero = (a == 0) | (b == HIGHEST), at_one = (b == 0) | (a == HIGHEST);
    Vec inside = choose(at_zero & at_one, splat(NAN), zero_unless(at_zero, splat(1)));
    Vec value = choose((x == 0) | (x == 1), absolute(x), inside);
    return choose((a >= 0) & (b >= 0) & (x >= 0) & (x <= 1), value, splat(NAN));
}

// I where `complement` is 0 and 1 - I where it is 1, each to full relative precision.
static Vec incomplete_beta(Vec a, Vec b, Vec x, Vec complement) {
    Mask regular = is_positive_and_finite(a) & is_positive_and_finite(b) & (x > 0) & (x < 1);
    Point wanted = mirrored(complement != 0, point_at(regular, a, b, x));
    Mask upper = wanted.shortfall < wanted.x - wanted.y;
    Point p = mirrored(upper, wanted);
    Vec variance = p.a * (p.b / (p.a + p.b)), lead = leading_term(p);
    Mask normal = variance > NEARLY_NORMAL, small = upper & (p.a < SMALL_PARAMETER);
    Mask summed = ~normal & ~small & (lead > 0);
    Vec tail = zero_unless(summed, lead / continued_fraction(p, summed));
    Vec result = choose(upper, 1 - tail, tail);
    if (any_lane(small)) result = choose(small, small_complement(p, small), result);
    if (any_lane(normal)) result = choose(normal, saddle_point(wanted, variance), result);
    if (any_lane(~regular))
        result = choose(regular, result, absolute(at_the_edges(a, b, x) - complement));
    return clamp(result, splat(0), splat(1));
}

FORMULA(betainc, a, b, x, complement) { return incomplete_beta(a, b, x, complement); }

// The slope of I along x.
FORMULA(beta_density, a, b, x) {
    Mask proper = is_positive_and_finite(a) & is_positive_and_finite(b);
    Mask regular = proper & (x > 0) & (x < 1);
    Point p = point_at(regular, a, b, x);
    Vec near = choose(x == 0, a, b), far = choose(x == 0, b, a);
    Vec at_end = choose(near == 1, far, zero_unless(near < 1, splat(INFINITY)));
    Vec at_edge = nan_where(at_the_edges(a, b, x), zero_unless(proper, at_end));
    return choose(regular, leading_term(p) * p.a / (p.x * p.y), at_edge);
}

// P(a, x) is the limit of I(a, b, x / b), from which this b differs by less than rounding until `a`
// is so large that P is a step.
#define LIMIT_B 0x1p240
#define STEP_A 0x1p110
// Near 0, P goes as x^a. So an x that would underflow in x / b is raised, and the result lowered.
#define FAINT_X 0x1p-700
#define LIFT_BITS 400
INLINE Vec as_beta_point(Vec x) {
    return at_most(choose(x < FAINT_X, x * 0x1p400, x) / LIMIT_B, splat(1));
}
INLINE Vec log_of_lowering(Vec exponent, Vec x) {
    return zero_unless((x > 0) & (x < FAINT_X), exponent * (-LIFT_BITS * 0.6931471805599453));
}

// P where `complement` is 0 and 1 - P where it is 1.
FORMULA(gammainc, a, x, complement) {
    Vec lowering = log_of_lowering(a, x);
    Vec result = incomplete_beta(a, splat(LIMIT_B), as_beta_point(x), complement) * vexp(lowering);
    Vec step = choose(x == a, splat(0.5), absolute(zero_unless(x > a, splat(1)) - complement));
    result = choose((a > STEP_A) & (x >= 0), step, result - complement * vexpm1(lowering));
    return choose((a == x) & ((a == 0) | (a == HIGHEST)), splat(NAN), result);
}

// The slope of P along x.
FORMULA(gamma_density, a, x) {
    Vec density = beta_density_of(a, splat(LIMIT_B), as_beta_point(x)) / LIMIT_B;
    return density * vexp(log_of_lowering(a - 1, x));
}
