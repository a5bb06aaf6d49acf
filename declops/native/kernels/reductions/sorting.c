// Sorting rows, and finding the places of values in a sorted one.
// Types: floats i32 i64 u64
#include "partition.h"

// Only the smaller part takes a level of the stack.
static void quicksort(Piece piece, T *sorted) {
    while (can_split(piece)) {
        Piece high = split(&piece);
        quicksort(high.count < piece.count ? high : piece, sorted);
        if (high.count >= piece.count) piece = high;
    }
    memmove(sorted + piece.start, finished(piece), piece.count * sizeof(T));
}

// One long row is split level by level, until every thread can have a few pieces.
#define MAX_PIECES 64
#define MIN_PIECE 8192

typedef struct {
    Piece *pieces;
    i64 count;
    T *sorted;
} Level;

static void split_pieces(const Level *level, i64 begin, i64 end) {
    for (Piece *piece = level->pieces + begin; piece < level->pieces + end; piece++)
        piece[level->count] = can_split(*piece) ? split(piece) : (Piece){.values = piece->values};
}

static void sort_pieces(const Level *level, i64 begin, i64 end) {
    for (; begin < end; begin++) quicksort(level->pieces[begin], level->sorted);
}

// False if the row has a NaN or a -0, and so needs the stable sort.
static bool sort_values(const T *x, T *sorted, i64 length, bool descending) {
    Piece pieces[MAX_PIECES];
    pieces[0] = (Piece){declops_thread_scratch(), sorted, .count = length};
    if (!copy_if_totally_ordered(pieces[0].values, x, length)) return false;
    Level level = {pieces, 1, sorted};
    i64 wanted = min(min(8 * declops_team_size(), MAX_PIECES), length / MIN_PIECE);
    for (; 2 * level.count <= wanted; level.count *= 2)
        PARALLEL_FOR(level.count, 1, split_pieces, &level);
    PARALLEL_FOR(level.count, 1, sort_pieces, &level);
    for (i64 k = 0; descending && k < length / 2; k++) {
        T low = sorted[k];
        sorted[k] = sorted[length - 1 - k], sorted[length - 1 - k] = low;
    }
    return true;
}

// One of the outputs is absent.
ARGUMENTS(Sort, const T *x; T *values; i64 *indices; i64 rows; i64 length; i64 descending);

static void sort_rows(const Sort *args, i64 begin, i64 end) {
    i64 length = args->length;
    Entries entries = entries_in_scratch(0, length), spare = entries_in_scratch(1, length);
    Key flip = args->descending ? 0 : -1;
    for (i64 at = begin * length; at < end * length; at += length) {
        const T *x = args->x + at;
        bool is_long = length >= 2 * LANES;
        if (args->values && is_long && sort_values(x, args->values + at, length, args->descending))
            continue;
        for (i64 k = 0; k < length; k++)
            entries.keys[k] = key_of(x[k] + 0) ^ flip, entries.positions[k] = k;  // -0 is 0
        const i64 *order = sort_entries(entries, length, spare).positions;
        if (args->indices) memcpy(args->indices + at, order, length * sizeof *order);
        else for (i64 k = 0; k < length; k++) args->values[at + k] = x[order[k]];
    }
}

KERNEL(sort, Sort) { PARALLEL_FOR(args->rows, grain_for(16 * args->length), sort_rows, args); }

// How many of the `length` sorted elements are below each value; with `right`, or equal to it.
ARGUMENTS(Search, const T *sorted; const T *values; i64 *positions; i64 length; i64 count;
          i64 right);

// Searches run side by side and without branches, so that none waits for its own loads.
#define ABREAST 8

// NaN is above any number: it goes after the last infinity, or with `right` at the very end.
static i64 place_of_nan(const Search *in) {
    i64 low = 0;
    for (i64 left = in->length + 1, half; (half = left / 2); left -= half)
        if (in->right || !isnan((f64)in->sorted[low + half - 1])) low += half;
    return low;
}

INLINE void search_range(const Search *args, i64 begin, i64 end, const bool right) {
    const Search in = *args;
    const i64 last = place_of_nan(args);
    for (; begin < end; begin += ABREAST) {
        T values[ABREAST];
        i64 low[ABREAST] = {0};
        UNROLL for (int k = 0; k < ABREAST; k++) values[k] = in.values[min(begin + k, end - 1)];
        for (i64 left = in.length + 1, half; (half = left / 2); left -= half)
            UNROLL for (int k = 0; k < ABREAST; k++) {
                T element = in.sorted[low[k] + half - 1];
                i64 is_past = right ? element <= values[k] : element < values[k];
                __asm__("" : "+r"(is_past));  // or Clang would branch on it
                low[k] += half & -is_past;
            }
        UNROLL for (int k = 0; k < ABREAST; k++)
            in.positions[min(begin + k, end - 1)] = isnan((f64)values[k]) ? last : low[k];
    }
}

static void search(const Search *args, i64 begin, i64 end) {
    if (args->right) search_range(args, begin, end, true);
    else search_range(args, begin, end, false);
}

KERNEL(searchsorted, Search) { PARALLEL_FOR(args->count, grain_for(16), search, args); }

#if IS_FLOAT
// The same with `right`, for finite values and edges that are evenly spaced but for their rounding.
// A place is guessed, and searched for only if its edges prove it wrong.
static void search_evenly(const Search *args, i64 begin, i64 end) {
    const Search in = *args;
    const i64 last = in.length - 1;
    const T first = in.sorted[0], scale = last / (in.sorted[last] - first);
    for (i64 k = begin; k < end; k++) {
        T value = in.values[k], steps = (value - first) * scale + 1;
        steps = steps > 0 ? steps : 0;
        i64 place = min((i64)(steps < (T)in.length ? steps : (T)in.length), in.length);
        bool is_past = (place == 0) | (in.sorted[max(place - 1, 0)] <= value);
        bool is_short = (place > last) | (value < in.sorted[min(place, last)]);
        if (is_past & is_short) in.positions[k] = place;
        else search(args, k, k + 1);
    }
}

KERNEL(search_edges, Search) { PARALLEL_FOR(args->count, grain_for(8), search_evenly, args); }
#endif
