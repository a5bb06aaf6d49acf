// The step of quicksort and quickselect, on whole vectors. Pieces move back and forth between two
// arrays, and a sorting network finishes them.
#ifndef DECLOPS_PARTITION_H
#define DECLOPS_PARTITION_H

#include "../common/ordering.h"
#include "keys.h"
#include "network.h"

// False if a NaN or a -0 could be told from its equals, which only a stable sort keeps in order.
static bool copy_if_totally_ordered(T *to, const T *x, i64 length) {
    Mask is_odd_one = {0};
    for (i64 at = 0; at < length; at += LANES) {
        Vec v = load_upto(x + at, length - at, 0);
        if (IS_FLOAT) is_odd_one |= is_nan(v) | ((Mask)v == (Mask)splat((T)-0.0));
        store_upto(to + at, length - at, v);
    }
    return !any_lane(is_odd_one);
}

// `compressed` gives the lanes where the mask holds, and then any others.
#if VECTOR_BYTES == 64
INLINE Vec compressed(Vec x, Mask mask) {
    __m512i lanes = (__m512i)x;
    return (Vec)(ELEMENT_BYTES == 4 ? _mm512_mask_compress_epi32(lanes, lane_bits(mask), lanes)
                                    : _mm512_mask_compress_epi64(lanes, lane_bits(mask), lanes));
}
#elif VECTOR_BYTES == 32
// For each set of the eight words of a vector, their numbers as hexadecimal digits.
#define DIGIT_FOR(k, set) (((set) >> (k) & 1u) * (k) << 4 * __builtin_popcount((set) % (1 << (k))))
#define DIGITS_FOR(set, unused)                                                                  \
    (DIGIT_FOR(1, set) | DIGIT_FOR(2, set) | DIGIT_FOR(3, set) | DIGIT_FOR(4, set) |             \
     DIGIT_FOR(5, set) | DIGIT_FOR(6, set) | DIGIT_FOR(7, set))
static const u32 members[256] = {LANES_64(DIGITS_FOR, 0, 0), LANES_64(DIGITS_FOR, 0, 64),
                                 LANES_64(DIGITS_FOR, 0, 128), LANES_64(DIGITS_FOR, 0, 192)};

INLINE Vec compressed(Vec x, Mask mask) {
    __m256i digits = _mm256_set1_epi32(members[_mm256_movemask_ps((__m256)mask)]);
    __m256i places = _mm256_srlv_epi32(digits, _mm256_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28));
    return (Vec)_mm256_permutevar8x32_epi32((__m256i)x, places);
}
#endif

// Fills `to` with the elements below the pivot, and then the rest. Gives the number of the first.
// Every element is written at both ends of the gap, and stays at one.
INLINE i64 partition(const T *from, T *to, i64 count, T pivot, const bool takes_equals) {
    T *low = to, *high = to + count;
#if VECTOR_BYTES >= 32
    for (; high - low >= 2 * LANES; from += LANES) {
        Vec v = load(from);
        Mask is_low = takes_equals ? v <= pivot : v < pivot;
        Vec highs = compressed(v, ~is_low);
        store(low, compressed(v, is_low));
        store(high - LANES, SWAP_LANES(highs, LANES - 1));
        int lows = __builtin_popcountll(lane_bits(is_low));
        low += lows, high -= LANES - lows;
    }
#endif
    for (i64 left = high - low; left > 0; left--) {
        T x = *low = high[-1] = *from++;
        bool is_low = takes_equals ? x <= pivot : x < pivot;
        low += is_low, high -= !is_low;
    }
    return low - to;
}

// The `count` elements that belong in the places from `start` on. They lie there in `values`, but
// not yet in order.
typedef struct {
    T *values, *spare;
    i64 start, count;
    bool is_uniform;
    bool was_unlucky;  // it got nearly all of the piece that it came from
} Piece;

INLINE bool can_split(Piece piece) {
    return piece.count > MAX_NETWORK_LENGTH && !piece.is_uniform;
}

static T median_of_samples(const T *x, i64 count) {
    Vec samples[GROUP];
    for (int k = 0; k < GROUP; k++) samples[k] = load(x + (count - LANES) / GROUP * k);
    sort_run((Run){samples, GROUP, GROUP});
    return samples[GROUP / 2][0];
}

// This pivot halves the range of the keys, so no order of the values makes a sort quadratic.
static T middle_of_range(const T *x, i64 count) {
    Vec low = load(x + count - LANES), high = low;
    for (i64 at = 0; at + LANES < count; at += LANES)
        low = at_most(low, load(x + at)), high = at_least(high, load(x + at));
    Key first = key_of(lane_minimum(low)[0]), last = key_of(lane_maximum(high)[0]);
    return value_of(last - (Key)((Unsigned)(last - first) / 2));
}

// Leaves the lesser elements in `piece`, and gives the others.
static Piece split(Piece *piece) {
    const T *from = piece->values + piece->start;
    T *to = piece->spare + piece->start;
    i64 count = piece->count;
    T pivot = piece->was_unlucky ? middle_of_range(from, count) : median_of_samples(from, count);
    i64 lows = partition(from, to, count, pivot, false);
    bool is_least = lows == 0;
    if (is_least) lows = partition(from, to, count, pivot, true);
    Piece high = {piece->spare, piece->values, piece->start + lows, count - lows, false,
                  lows < count / 8};
    *piece = (Piece){high.values, high.spare, piece->start, lows, is_least, high.count < count / 8};
    return high;
}

// Its elements in order, for a piece that cannot be split.
INLINE const T *finished(Piece piece) {
    const T *x = piece.values + piece.start;
    return piece.is_uniform || !piece.count ? x : sorted_by_network(x, piece.count);
}

#endif
