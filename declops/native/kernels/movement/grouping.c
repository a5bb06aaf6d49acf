// Grouping equal elements: by a hash table, or by counting where they are small integers.
// Types: f64 i64
#include <declops/kernel.h>

// `slots` is a table of 2^`bits` positions, at most half full, which starts as all -1.
ARGUMENTS(Occurrences, const T *x; i64 count; i64 *slots; i64 bits; i64 *firsts);

#define AHEAD 16

INLINE u64 home_of(T value, i64 bits) {
    u64 key;
    value += 0;  // -0 becomes 0
    memcpy(&key, &value, sizeof key);
    for (int round = 0; round < 2; round++) key = (key ^ key >> 32) * 0x9e3779b97f4a7c15;
    return key >> (64 - bits);
}

// The slot that has an equal element, or else the empty one where it belongs.
INLINE u64 slot_for(T value, const T *x, const i64 *slots, i64 bits) {
    u64 slot = home_of(value, bits);
    while (slots[slot] >= 0 && x[slots[slot]] != value) slot = (slot + 1) % ((u64)1 << bits);
    return slot;
}

// For each element, the position of the first that equals it. That of a NaN is its own.
KERNEL(first_occurrences, Occurrences) {
    const T *x = args->x;
    i64 *slots = args->slots, count = args->count, bits = args->bits;
    for (i64 k = 0; k < count; k++) {
        __builtin_prefetch(slots + home_of(x[min(k + AHEAD, count - 1)], bits));
        args->firsts[k] = k;
        if (isnan((f64)x[k])) continue;
        u64 slot = slot_for(x[k], x, slots, bits);
        if (slots[slot] < 0) slots[slot] = k;
        else args->firsts[k] = slots[slot];
    }
}

// Whether each of the `values` equals none of x, whose first occurrences have filled the `slots`.
ARGUMENTS(Lookup, const T *x; const i64 *slots; i64 bits; const T *values; u8 *absent; i64 count);

static void look_up(const Lookup *args, i64 begin, i64 end) {
    for (const Lookup in = *args; begin < end; begin++) {
        __builtin_prefetch(in.slots + home_of(in.values[min(begin + AHEAD, end - 1)], in.bits));
        in.absent[begin] = in.slots[slot_for(in.values[begin], in.x, in.slots, in.bits)] < 0;
    }
}

KERNEL(find_absent, Lookup) { PARALLEL_FOR(args->count, grain_for(8), look_up, args); }

#if !IS_FLOAT
// The positions, stably sorted by key. `starts` holds where each key begins, and is used up.
ARGUMENTS(Sort, const i64 *keys; i64 count; i64 *starts; i64 *positions);

KERNEL(counting_sort, Sort) {
    for (i64 k = 0; k < args->count; k++) args->positions[args->starts[args->keys[k]]++] = k;
}
#endif
