// Elements as integer keys of the same order, with NaN on top, and sorting those. A few keys are
// ranked by comparing all pairs, which has no branches; many are told apart digit by digit.
#ifndef DECLOPS_KEYS_H
#define DECLOPS_KEYS_H

#include <declops/kernel.h>

#define FEW 64
#define FEW_TO_SORT (24 * LANES)
#define DIGIT_BITS 8
#define DIGITS (1 << DIGIT_BITS)
#define SIGN_BIT ((Unsigned)1 << (8 * ELEMENT_BYTES - 1))
#define TOP_KEY ((Signed)(SIGN_BIT - 1))

typedef Signed Key;

// Negative floats count downwards, so their bits are flipped. This is its own inverse.
INLINE Key in_order(Signed bits) {
    if (IS_FLOAT) return bits < 0 ? bits ^ TOP_KEY : bits;
    return IS_SIGNED ? bits : (Key)(bits ^ SIGN_BIT);
}

INLINE Key key_of(T x) {
    Signed bits;
    memcpy(&bits, &x, sizeof x);
    return isnan((f64)x) ? TOP_KEY : in_order(bits);
}

INLINE T value_of(Key key) {
    T x;
    memcpy(&x, &(Signed){in_order(key)}, sizeof x);
    return x;
}

// How many of the few keys come before each: the larger ones, and equal ones further left.
// Both arrays have room for whole vectors.
static void rank_few(const Key *keys, i64 count, Key *ranks) {
    for (i64 at = 0; at < count; at += LANES) {
        Mask own = (Mask)load((const T *)keys + at), rank = {0};
        i64 k = 0;
        for (; k < at; k++) rank -= keys[k] >= own;
        for (; k < min(at + LANES, count); k++)
            rank -= (keys[k] > own) | ((keys[k] == own) & (lane_numbers() > (Key)(k - at)));
        for (; k < count; k++) rank -= keys[k] > own;
        store((T *)ranks + at, (Vec)rank);
    }
}

// Candidates, by ascending position unless they have been sorted.
typedef struct {
    Key *keys;
    i64 *positions;
} Entries;

// The planner gives each thread room for two of these.
INLINE Entries entries_in_scratch(i64 which, i64 length) {
    i64 room = round_up(length, FEW), *memory = declops_thread_scratch();
    return (Entries){(Key *)(memory + 2 * which * room), memory + (2 * which + 1) * room};
}

// From the largest down, equal keys in their order. Gives whichever of the two holds the result.
static Entries sort_entries(Entries from, i64 count, Entries to) {
    if (count <= FEW_TO_SORT) {
        rank_few(from.keys, count, to.keys);
        for (i64 k = 0; k < count; k++) to.positions[to.keys[k]] = from.positions[k];
        return to;
    }
    Unsigned varying = 0;
    for (i64 k = 0; k < count; k++) varying |= from.keys[k] ^ from.keys[0];
    for (int shift = 0; shift < 8 * ELEMENT_BYTES; shift += DIGIT_BITS) {
        if (!(varying >> shift & (DIGITS - 1))) continue;
#define DIGIT(key) ((Unsigned)(TOP_KEY - (key)) >> shift & (DIGITS - 1))
        i64 next[DIGITS + 1] = {0};
        for (i64 k = 0; k < count; k++) next[DIGIT(from.keys[k]) + 1]++;
        for (int digit = 1; digit < DIGITS; digit++) next[digit] += next[digit - 1];
        for (i64 k = 0; k < count; k++) {
            i64 place = next[DIGIT(from.keys[k])]++;
            to.keys[place] = from.keys[k], to.positions[place] = from.positions[k];
        }
        Entries emptied = from;
        from = to, to = emptied;
    }
    return from;
}

#endif
