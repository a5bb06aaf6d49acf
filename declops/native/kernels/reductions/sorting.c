// Sorting rows, and finding the places of values in a sorted one.
// Types: floats i32 i64 u64
#include "keys.h"
#include "network.h"

// Either output may be absent.
ARGUMENTS(Sort, const T *x; T *values; i64 *indices; i64 rows; i64 length; i64 descending);

static void sort_rows(const Sort *args, i64 begin, i64 end) {
    i64 length = args->length;
    Entries entries = entries_in_scratch(0, length), spare = entries_in_scratch(1, length);
    Key flip = args->descending ? 0 : -1;
    for (i64 at = begin * length; at < end * length; at += length) {
        const T *x = args->x + at;
        const T *rising = args->indices || length < 2 * LANES ? NULL : sorted_by_network(x, length);
        if (rising) {
            T *values = args->values + at;
            if (!args->descending) memcpy(values, rising, length * sizeof(T));
            else
                for (i64 k = 0; k < length; k++) values[k] = rising[length - 1 - k];
            continue;
        }
        for (i64 k = 0; k < length; k++)
            entries.keys[k] = key_of(x[k] + 0) ^ flip, entries.positions[k] = k;  // -0 is 0
        const i64 *order = sort_entries(entries, length, spare).positions;
        if (args->indices) memcpy(args->indices + at, order, length * sizeof *order);
        for (i64 k = 0; args->values && k < length; k++) args->values[at + k] = x[order[k]];
    }
}

KERNEL(sort, Sort) { PARALLEL_FOR(args->rows, grain_for(16 * args->length), sort_rows, args); }

// How many of the `length` sorted elements are below each value; with `right`, or equal to it.
ARGUMENTS(Search, const T *sorted; const T *values; i64 *positions; i64 length; i64 count;
          i64 right);

// Searches run side by side and without branches, so that none waits for its own loads.
#define ABREAST 8

INLINE bool precedes(T a, T b) { return (a < b) | (isnan((f64)b) & !isnan((f64)a)); }
INLINE bool goes_after(T value, T element, bool right) {
    return right ? !precedes(value, element) : precedes(element, value);
}

INLINE void search_range(Search in, i64 begin, i64 end, bool right) {
    for (; begin < end; begin += ABREAST) {
        T values[ABREAST];
        i64 low[ABREAST] = {0};
        UNROLL for (int k = 0; k < ABREAST; k++) values[k] = in.values[min(begin + k, end - 1)];
        for (i64 left = in.length + 1, half; (half = left / 2); left -= half)
            UNROLL for (int k = 0; k < ABREAST; k++)
                low[k] += half & -(i64)goes_after(values[k], in.sorted[low[k] + half - 1], right);
        for (i64 k = 0; k < min(ABREAST, end - begin); k++) in.positions[begin + k] = low[k];
    }
}

static void search(const Search *args, i64 begin, i64 end) {
    if (args->right) search_range(*args, begin, end, true);
    else search_range(*args, begin, end, false);
}

KERNEL(searchsorted, Search) { PARALLEL_FOR(args->count, grain_for(16), search, args); }
