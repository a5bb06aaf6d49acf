// Sorting rows of bytes, by counting them. Each thread counts a piece of a long row, and then knows
// where the elements of that piece go.
// Types: u8
#include <declops/kernel.h>

#define VALUES 256
#define MAX_PIECES 32

// One of the outputs is absent. The order is that of the unsigned x ^ flip.
ARGUMENTS(Sort, const void *x; void *values; i64 *indices; i64 rows; i64 length; i64 flip);

typedef struct {
    const T *x;
    i64 *indices;
    i64 length, piece;
    i64 (*tallies)[VALUES];  // for each piece, its counts, and then its next places
} Row;

static void count_pieces(const Row *row, i64 piece, i64 end) {
    for (; piece < end; piece++) {
        // Neighbours are counted apart, or a run of equal ones would wait for each other.
        i64 counts[2][VALUES] = {0}, stop = min((piece + 1) * row->piece, row->length);
        for (i64 k = piece * row->piece; k < stop; k++) counts[k % 2][row->x[k]]++;
        for (int v = 0; v < VALUES; v++) row->tallies[piece][v] = counts[0][v] + counts[1][v];
    }
}

static void place_pieces(const Row *args, i64 piece, i64 end) {
    for (const Row row = *args; piece < end; piece++)
        for (i64 k = piece * row.piece; k < min((piece + 1) * row.piece, row.length); k++) {
            i64 *place = row.indices + row.tallies[piece][row.x[k]]++;
            __builtin_prefetch(place + CACHE_LINE / sizeof *place, 1);  // none is foreseen
            *place = k;
        }
}

static void sort_rows(const Sort *args, i64 begin, i64 end) {
    typedef i64 Tally[VALUES];
    THREAD_BUFFER(Tally, tallies, MAX_PIECES);
    const i64 length = args->length;
    const i64 pieces = min(min(declops_team_size(), MAX_PIECES), ceil_div(length, grain_for(1)));
    for (i64 at = begin * length; at < end * length; at += length) {
        Row row = {(const T *)args->x + at, NULL, length, ceil_div(length, pieces), tallies};
        PARALLEL_FOR(pieces, 1, count_pieces, &row);
        for (i64 key = 0, place = 0; key < VALUES; key++)
            for (i64 piece = 0, value = key ^ args->flip; piece < pieces; piece++) {
                i64 count = tallies[piece][value];
                if (args->values && count) memset((T *)args->values + at + place, value, count);
                tallies[piece][value] = place;
                place += count;
            }
        if (!args->indices) continue;
        row.indices = args->indices + at;
        PARALLEL_FOR(pieces, 1, place_pieces, &row);
    }
}

KERNEL(sort_bytes, Sort) { PARALLEL_FOR(args->rows, grain_for(args->length), sort_rows, args); }
