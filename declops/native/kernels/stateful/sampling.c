// Draws from distributions whose parameters are arrays. Element i has the parameter i % period.
//
// A draw may need several attempts. Each has bits of its own, so that no element depends on
// another.
// Types: f64
#include <declops/gamma.h>
#include <declops/kernel.h>
#include <declops/philox.h>

#include "variates.h"

ARGUMENTS(Sampling, const T *parameters; T *y; i64 count; i64 period; const u64 *key);

#define WORDS 4  // of an attempt

// For LANES elements from `position` on.
INLINE void bits_of_attempt(Bits words[WORDS], const u64 *key, i64 position, u64 attempt) {
    _Alignas(CACHE_LINE) u64 bits[LANES][WORDS];
    philox_fill(bits, sizeof bits, key,
                (attempt << 48) + position * sizeof *bits / PHILOX_BLOCK_BYTES);
    UNROLL for (int k = 0; k < WORDS; k++)
        UNROLL for (int lane = 0; lane < LANES; lane++) words[k][lane] = bits[lane][k];
}

// `attempt` gives the lanes in which its `value` is accepted.
INLINE void sample_range(const Sampling *in, i64 at, i64 end,
                         Mask attempt(Vec, const Bits *, Vec *)) {
    for (i64 which = at % in->period; at < end; at += LANES) {
        Vec parameter = splat(0), y = splat(0), value;
        UNROLL for (int lane = 0; lane < LANES; lane++)
            parameter[lane] = in->parameters[which], which = which + 1 < in->period ? which + 1 : 0;
        Mask waiting = first_lanes(min(LANES, end - at));
        for (u64 turn = 0; any_lane(waiting) && turn < 1024; turn++) {
            Bits words[WORDS];
            bits_of_attempt(words, in->key, at, turn);
            Mask accepted = attempt(parameter, words, &value);
            y = choose(waiting, value, y), waiting &= ~accepted;
        }
        store_upto(in->y + at, end - at, y);
    }
}

// Marsaglia and Tsang (2000). Below 1, a draw for alpha + 1 is scaled by u^(1 / alpha).
INLINE Mask attempt_gamma(Vec alpha, const Bits *words, Vec *value) {
    Mask is_small = alpha < 1;
    Vec d = choose(is_small, alpha + 1, alpha) - 1. / 3, normal[2];
    normal_pair_of(words[0], words[1], normal);
    Vec x = normal[0], step = x / (3 * vsqrt(d)), growth = step * (3 + step * (3 + step));
    *value = d + d * growth;
    if (any_lane(is_small))
        *value *= vexp(zero_unless(is_small, -exponential_of(words[3]) / alpha));
    // Where the step is tiny, the exact test cancels, and what it would reject is as rare.
    Vec shortfall = d * (growth - 3 * vlog1p(step)) - x * x / 2;
    return (step > -1) & ((exponential_of(words[2]) > shortfall) | (d > 1e15));
}

static void gamma_range(const Sampling *in, i64 begin, i64 end) {
    sample_range(in, begin, end, attempt_gamma);
}

KERNEL(sample_gamma, Sampling) { PARALLEL_FOR(args->count, 1024, gamma_range, args); }

#define MIN_REJECTED_RATE 10

// The inverse of the distribution function, by adding up its terms.
INLINE Vec poisson_by_inversion(Vec rate, Vec u) {
    Vec k = splat(0), term = vexp(-rate);
    for (int step = 1; any_lane((u > term) & (term > 0)); step++) {
        k += zero_unless(u > term, splat(1));
        u -= term, term = zero_unless(term > 1e-30, term * rate * (1. / step));
    }
    return k;
}

// For a whole k >= 0, and without the cancellation of k log(rate) - rate - log(k!).
INLINE Vec log_poisson_probability(Vec k, Vec rate) {
    // Below ASYMPTOTIC, it is found further up, and brought down by the ratios of the terms.
    Vec ratio = splat(1);
    for (Mask is_low; any_lane(is_low = k < ASYMPTOTIC);)
        k += zero_unless(is_low, splat(1)), ratio *= choose(is_low, k / rate, splat(1));
    Vec deviance = k * vlog1p((k - rate) / rate) - (k - rate);
    return vlog(ratio / vsqrt(6.283185307179586 * k)) - deviance - stirling_remainder(k);
}

// Hörmann's transformed rejection with squeeze (1993).
INLINE Mask attempt_poisson(Vec rate, const Bits *words, Vec *value) {
    Mask is_small = rate < MIN_REJECTED_RATE;
    Vec u = fraction_of(words[0]), v = fraction_of(words[1]);
    *value = poisson_by_inversion(zero_unless(is_small, rate), u);
    if (!any_lane(~is_small)) return is_small;
    Vec b = 0.931 + 2.53 * vsqrt(rate), a = 0.02483 * b - 0.059, margin = 0.5 - absolute(u - 0.5);
    Vec k = vfloor((2 * a / margin + b) * (u - 0.5) + rate + 0.43);
    *value = choose(is_small, *value, k);
    Mask is_sure = is_small | ((margin >= 0.07) & (v <= 0.9277 - 3.6224 / (b - 2)));
    if (!any_lane(~is_sure)) return is_sure;
    Vec height = v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (margin * margin) + b);
    Vec tried = choose(is_sure | ~(k >= 0), splat(ASYMPTOTIC), k);
    return is_sure | ((k >= 0) & (vlog(height) <= log_poisson_probability(tried, rate)));
}

static void poisson_range(const Sampling *in, i64 begin, i64 end) {
    sample_range(in, begin, end, attempt_poisson);
}

KERNEL(sample_poisson, Sampling) { PARALLEL_FOR(args->count, 1024, poisson_range, args); }

// Each `draws` of the y in turn are classes of one row of running `totals`.
ARGUMENTS(Classes, const T *totals; i64 *y; i64 count; i64 draws; i64 classes; const u64 *key);

static void class_range(const Classes *in, i64 at, i64 end) {
    for (Bits words[WORDS]; at < end; at += LANES) {
        bits_of_attempt(words, in->key, at, 0);
        Vec u = fraction_of(words[0]);
        for (i64 lane = 0; lane < min(LANES, end - at); lane++) {
            const T *totals = in->totals + (at + lane) / in->draws * in->classes;
            T target = u[lane] * totals[in->classes - 1];
            i64 low = 0;
            for (i64 left = in->classes, half; (half = left / 2); left -= half)
                low += totals[low + half - 1] <= target ? half : 0;
            in->y[at + lane] = low;
        }
    }
}

KERNEL(sample_classes, Classes) { PARALLEL_FOR(args->count, 1024, class_range, args); }
