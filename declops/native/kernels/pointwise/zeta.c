// The Hurwitz zeta function and the polygamma functions.
// Types: f64
#include <declops/formula.h>
#include <declops/gamma.h>

// B(2k) / (2k)! for k = 1, 2, ..., with B the Bernoulli numbers.
#define CORRECTIONS 16
static const T EULER_MACLAURIN[CORRECTIONS] = {
    0.08333333333333333,   -0.001388888888888889,   3.306878306878307e-05,  -8.267195767195768e-07,
    2.08767569878681e-08,  -5.284190138687493e-10,  1.3382536530684679e-11, -3.3896802963225827e-13,
    8.586062056277845e-15, -2.174868698558062e-16,  5.5090028283602295e-18, -1.3954464685812522e-19,
    3.534707039629467e-21, -8.953517427037546e-23,  2.267952452337683e-24,  -5.744790668872202e-26};

// From which q on those corrections reach full precision.
INLINE Vec far_enough(Vec x) { return mul_add(x, splat(0.5), splat(6.75)); }

// zeta(x, q) * q^(x - 1), for q >= far_enough(x).
INLINE Vec euler_maclaurin(Vec x, Vec q) {
    Vec step = 1 / q, start = x * step, sum = splat(EULER_MACLAURIN[CORRECTIONS - 1]);
    UNROLL for (int k = CORRECTIONS - 1; k > 0; k--) {
        Vec even = mul_add(splat(2 * k), step, start);
        sum = mul_add(sum, even * (even - step), splat(EULER_MACLAURIN[k - 1]));
    }
    return mul_add(mul_add(sum, start, splat(0.5)), step, 1 / (x - 1));
}

// exp(log_weight) * zeta(x, q) for x > 1 and q > 0, though either factor may be out of range.
INLINE Vec weighted_zeta(Vec x, Vec q, Pair log_weight) {
    // Terms are in units of the first. For a small x far_enough is near, and for a large one the
    // terms short of it fall quickly until they cease to count, so this ends within 30 rounds.
    Vec sum = splat(0), term = splat(1), rise = splat(0), next = q, far = far_enough(x);
    Mask open = next < far;
    for (int k = 1; any_lane(open); k++) {
        Vec step = zero_unless(open, 1 / next);
        rise += k == 1 ? vlog1p(step) : log1p_of_fraction(step);
        sum += zero_unless(open, term);
        term = choose(open, exp_of_negative(-x * rise), term);
        next = choose(open, q + (T)k, next);
        open &= (next < far) & ((x * rise < 42) | (x < 4));
    }
    // For large q the unit is q^(1 - x), as the result is.
    Mask large = q > 1;
    Vec unit = at_least(q, splat(1));
    Vec tail = zero_unless(~(next < far), term * (next / unit) * euler_maclaurin(x, next));
    Pair power = log_of_power(q, choose(large, 1 - x, -x)), total = pair_add(power, log_weight);
    Mask finite = absolute(power.high) < HIGHEST;
    total = exact_sum(total.high, zero_unless(finite, total.low));
    return times_exp(choose(finite, sum / unit + tail, splat(1)), total);
}

// Continues that to negative q, for a whole x that is `odd` or not. The terms before the change of
// sign are those from the gap below zero on, less those from 1 - q on.
static Vec reflected_zeta(Vec x, Mask odd, Vec q, Pair log_weight) {
    Vec gap_above = q - vfloor(q), gap_below = -vfloor(-q) - q;
    Vec starts[] = {gap_above, gap_below, 1 - q}, sums[3];
    for (int k = 0; k < 3; k++) sums[k] = weighted_zeta(x, starts[k], log_weight);
    Vec above = sums[0], below = sums[1], beyond = sums[2];
    Vec total = choose(odd, (above - below) + beyond, above + (below - beyond));
    Vec overflow = with_sign_of(zero_unless(odd, gap_below - gap_above), splat(INFINITY));
    total = choose(maximum(above, below) == HIGHEST, overflow, total);
    return choose(odd & (gap_above == gap_below), beyond, total);
}

INLINE Mask is_pole(Vec q) { return (q <= 0) & is_whole(q); }

// For x > 1 and any q.
INLINE Vec continued_zeta(Vec x, Mask odd, Vec q, Pair log_weight) {
    Vec result = weighted_zeta(x, choose(q <= 0, splat(1), q), log_weight);
    Mask negative = (q < 0) & ~is_whole(q);
    if (any_lane(negative)) {
        Vec reflected = reflected_zeta(x, odd, choose(negative, q, splat(-0.5)), log_weight);
        result = choose(negative, choose(is_whole(x), reflected, splat(NAN)), result);
    }
    return nan_where(q, choose(is_pole(q), splat(INFINITY), result));
}

Vec TYPED(hurwitz_zeta)(Vec x, Vec q) { return weighted_zeta(x, q, pair_constant(0, 0)); }

INLINE Vec zeta_of(Vec x, Vec q) {
    Vec order = choose(x > 1, at_most(x, splat(0x1p70)), splat(2));
    Vec result = continued_zeta(order, is_odd(order), q, pair_constant(0, 0));
    return choose(x > 1, result, choose(x == 1, nan_where(q, splat(INFINITY)), splat(NAN)));
}

// A vector takes as many rounds as its slowest lane, so elements that need about as many are
// brought together first, by a counting sort.
ROW(zeta, x, q) {
    enum { BATCH = 256, RANKS = 16 };
    const i64 x_step = operands[0].step, q_step = operands[1].step;
    for (i64 done = 0; done < count; done += BATCH) {
        const T *x = (const T *)operands[0].at + done * x_step;
        const T *q = (const T *)operands[1].at + done * q_step;
        int size = min(BATCH, count - done), ends[RANKS + 1] = {0}, places[BATCH];
        Unsigned ranks[BATCH];  // in the low bits, where ROUNDER leaves them
        T xs[BATCH], qs[BATCH];
        for (int i = 0; i < size; i += LANES) {
            Vec rounds = far_enough(load(x + i * x_step)) - load(q + i * q_step) + 0.5;
            rounds = at_most(rounds, splat(RANKS - 1));
            store((T *)ranks + i, zero_unless(rounds > 0, rounds) + ROUNDER);
        }
        for (int i = 0; i < size; i++) ends[ranks[i] % RANKS + 1]++;
        for (int rank = 1; rank < RANKS; rank++) ends[rank] += ends[rank - 1];
        for (int i = 0; i < size; i++) {
            int place = places[i] = ends[ranks[i] % RANKS]++;
            xs[place] = x[i * x_step], qs[place] = q[i * q_step];
        }
        for (int i = 0; i < size; i += LANES) store(xs + i, zeta_of(load(xs + i), load(qs + i)));
        for (int i = 0; i < size; i++) ((T *)result)[done + i] = xs[places[i]];
    }
}

// digamma(x) - digamma(root), in which every term has the factor x - root: so nothing cancels.
Vec TYPED(digamma)(Vec x) {
    static const T series[] = {1. / 12,  -1. / 120,     1. / 252, -1. / 240,
                               1. / 132, -691. / 32760, 1. / 12,  -3617. / 8160};
    const T root = 1.4616321449683622, v = 1 / (root + ASYMPTOTIC);
    Vec distance = (x - root) - 9.549995429965697e-17, u = 1 / (x + ASYMPTOTIC);
    // Horner's rule for the series at v^2, and for its divided difference between u^2 and v^2.
    Vec difference = splat(0);
    T at_root = 0;
    UNROLL for (int k = 7; k >= 0; k--) {
        at_root = at_root * v * v + series[k];
        difference = mul_add(difference, u * u, splat(at_root));
    }
    Vec sum = vlog1p(distance * v) + distance * u * v * mul_add(u + v, difference, splat(0.5));
    Vec steps = splat(0);
    UNROLL for (int k = ASYMPTOTIC - 1; k >= 0; k--)
        steps = mul_add(distance / (x + (T)k), splat(1 / (root + k)), steps);
    return choose(x == HIGHEST, x, sum + steps);
}

static Vec continued_digamma(Vec x) {
    Vec result = TYPED(digamma)(choose(x < 0, 1 - x, absolute(x)));
    if (!any_lane(x <= 0)) return result;
    // The reflection's pi cot(pi x) is itself a difference of digammas.
    Vec reflected = result + (TYPED(digamma)(x - vfloor(x)) - TYPED(digamma)(-vfloor(-x) - x));
    Vec at_pole = choose(x == 0, -1 / x, splat(NAN));
    return choose(is_pole(x), at_pole, choose(x < 0, reflected, result));
}

// For whole n >= 1.
static Pair log_factorial(Vec n) {
    enum { LAST_EXACT = 22 };
    Vec product = splat(1);
    for (int k = 2; k <= LAST_EXACT && any_lane(n >= (T)k); k++)
        product = choose(n >= (T)k, product * (T)k, product);
    Mask small = n <= LAST_EXACT;
    Pair logarithm = pair_log(choose(small, product, n));
    Pair sum = pair_add(pair_scale(logarithm, n + 0.5),
                        exact_sum(-n, 0.9189385332046728 + stirling_remainder(n)));
    return (Pair){choose(small, logarithm.high, sum.high), choose(small, logarithm.low, sum.low)};
}

// For n of 1 to 3 and a moderate x > 0, where every power is a short product.
#define MAX_LOW_ORDER 3
INLINE Vec low_polygamma(Vec n, Vec x) {
    enum { TERMS = 9 };  // far enough
    Vec sum = splat(0);
    UNROLL for (int k = TERMS; k >= 0; k--) {
        Vec step = 1 / (x + (T)k);
        Vec power = step * choose(n == 1, splat(1), step * choose(n == 2, splat(1), step));
        sum = mul_add(power, k == TERMS ? euler_maclaurin(n + 1, x + (T)k) : step, sum);
    }
    return sum * choose(n == 1, n, choose(n == 2, -n, 2 * n));
}

FORMULA(polygamma, n, x) {
    Mask valid = (n >= 0) & (n < HIGHEST) & is_whole(n), derived = valid & (n > 0);
    Vec result = any_lane(n == 0) ? continued_digamma(x) : x;
    Mask is_low = derived & (n <= MAX_LOW_ORDER) & (x > 0x1p-200) & (x < 0x1p200);
    if (any_lane(is_low)) result = choose(is_low, low_polygamma(n, x), result);
    derived &= ~is_low;
    if (any_lane(derived)) {
        // Past this order the result is 0 or infinite, and x / n decides which.
        Vec order = choose(derived, at_most(n, splat(0x1p60)), splat(1));
        Vec q = choose(x > 0, x * (order / n), x);
        Mask odd = is_odd(n);
        Vec size = continued_zeta(order + 1, ~odd, q, log_factorial(order));
        result = choose(derived, choose(odd, size, -size), result);
    }
    return choose(valid, result, splat(NAN));
}
