// Batcher's bitonic sorting network, on whole vectors. It has no branch on the data, and so on
// short rows beats a sort that compares less. The order must be total: no NaN, and no -0 beside 0.
//
// Every exchange leaves the lesser element at the lower place. So a length need not be a power of
// two: what would lie beyond the end is as if infinite, and would never move.
#ifndef DECLOPS_NETWORK_H
#define DECLOPS_NETWORK_H

#include <declops/kernel.h>

// So many vectors are sorted in registers.
#define GROUP 8

INLINE void exchange(Vec *low, Vec *high) {
    Vec a = *low, b = *high;
    *low = at_most(a, b), *high = at_least(a, b);
}

// Each lane meets that whose number differs in the bits of `mask`.
#define LANE_OF_PAIR(i, mask) ((i) + ((i) > LANE_XOR(i, mask)) * LANES)
#define EXCHANGE_LANES(x, mask)                                                                  \
    if ((mask) < LANES) {                                                                        \
        Vec other = SWAP_LANES(x, mask);                                                         \
        exchange(&x, &other);                                                                    \
        x = SHUFFLE(x, other, EACH_LANE(LANE_OF_PAIR, mask));                                    \
    }

// Sorts each run of `span` lanes, which must be bitonic.
INLINE Vec merged_lanes(Vec x, const int span) {
    if (span > 8) EXCHANGE_LANES(x, 8)
    if (span > 4) EXCHANGE_LANES(x, 4)
    if (span > 2) EXCHANGE_LANES(x, 2)
    EXCHANGE_LANES(x, 1)
    return x;
}

INLINE Vec sorted_lanes(Vec x) {
    EXCHANGE_LANES(x, 1)
    EXCHANGE_LANES(x, 3)
    if (LANES > 2) x = merged_lanes(x, 2);
    EXCHANGE_LANES(x, 7)
    if (LANES > 4) x = merged_lanes(x, 4);
    EXCHANGE_LANES(x, 15)
    return LANES > 8 ? merged_lanes(x, 8) : x;
}

// Done from the middle outwards, this turns two sorted runs into two bitonic ones, of which the
// first has the lesser elements.
INLINE void exchange_mirrored(Vec *low, Vec *high) {
    Vec reversed = SWAP_LANES(*high, LANES - 1);
    exchange(low, &reversed);
    *high = SWAP_LANES(reversed, LANES - 1);
}

// Exchanges at each distance from `first` down to 1.
INLINE void halve_group(Vec group[], const int size, const int first) {
    UNROLL for (int distance = first; distance > 0; distance /= 2)
        UNROLL for (int k = 0; k < size; k++)
            if (k & distance) exchange(&group[k - distance], &group[k]);
}

INLINE void sort_group(Vec *at, const bool is_bitonic) {
    Vec group[GROUP];
    UNROLL for (int k = 0; k < GROUP; k++) group[k] = is_bitonic ? at[k] : sorted_lanes(at[k]);
    UNROLL for (int span = is_bitonic ? GROUP : 2; span <= GROUP; span *= 2) {
        UNROLL for (int k = 0; k < GROUP; k++)
            if (!is_bitonic && k & span / 2) exchange_mirrored(&group[k ^ (span - 1)], &group[k]);
        halve_group(group, GROUP, is_bitonic ? span / 2 : span / 4);
        UNROLL for (int k = 0; k < GROUP; k++) group[k] = merged_lanes(group[k], LANES);
    }
    UNROLL for (int k = 0; k < GROUP; k++) at[k] = group[k];
}

// The vectors from `at` on that exist, of a stretch of `span`, which is a power of two.
typedef struct {
    Vec *at;
    i64 count, span;
} Run;

INLINE Run part_of(Run run, i64 which, i64 parts) {
    i64 span = run.span / parts;
    return (Run){run.at + which * span, min(run.count - which * span, span), span};
}

INLINE void mirror_halves(Run run) {
    Vec *middle = run.at + run.span / 2;
    for (i64 k = 0; k < run.count - run.span / 2; k++)
        exchange_mirrored(middle - 1 - k, middle + k);
}

INLINE void exchange_halves(Run run) {
    Vec *high = run.at + run.span / 2;
    for (i64 k = 0; k < run.count - run.span / 2; k++) exchange(run.at + k, high + k);
}

// Two steps in one pass, for a run that is whole.
static void exchange_quarters(Run run) {
    const i64 quarter = run.span / 4;
    for (Vec *at = run.at; at < run.at + quarter; at++) {
        Vec group[] = {at[0], at[quarter], at[2 * quarter], at[3 * quarter]};
        halve_group(group, 4, 2);
        UNROLL for (int k = 0; k < 4; k++) at[k * quarter] = group[k];
    }
}

static void sort_bitonic(Run run) {
    if (run.span == GROUP) {
        sort_group(run.at, true);
        return;
    }
    i64 parts = run.count == run.span && run.span >= 4 * GROUP ? 4 : 2;
    if (parts == 4) exchange_quarters(run);
    else exchange_halves(run);
    for (i64 k = 0; k * (run.span / parts) < run.count; k++) sort_bitonic(part_of(run, k, parts));
}

static void sort_run(Run run) {
    if (run.span == GROUP) {
        sort_group(run.at, false);
        return;
    }
    Run low = part_of(run, 0, 2), high = part_of(run, 1, 2);
    sort_run(low);
    if (high.count <= 0) return;
    sort_run(high);
    mirror_halves(run);
    sort_bitonic(low), sort_bitonic(high);
}

// The network's work grows faster than the length, so longer rows are partitioned first.
#define MAX_NETWORK_LENGTH (64 * LANES)

// A rising copy, in the thread's buffer.
static const T *sorted_by_network(const T *x, i64 length) {
    THREAD_BUFFER(Vec, vectors, MAX_NETWORK_LENGTH / LANES);
    Run all = {vectors, round_up(ceil_div(length, LANES), GROUP), GROUP};
    for (i64 k = 0, left = length; k < all.count; k++, left -= LANES)
        vectors[k] = left > 0 ? load_upto(x + k * LANES, left, HIGHEST) : splat(HIGHEST);
    while (all.span < all.count) all.span *= 2;
    sort_run(all);
    return (const T *)vectors;
}

#endif
