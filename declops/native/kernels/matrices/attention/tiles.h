// A tile of scores is [keys, QUERIES]. With the queries in the lanes, the softmax needs no sums
// across a vector, and keys and values are the GEMM's left factor, which is not packed.
#ifndef DECLOPS_ATTENTION_TILES_H
#define DECLOPS_ATTENTION_TILES_H

#include "attention.h"

#define QUERIES 64
#define KEYS 96

typedef struct {
    Query at[QUERIES];
    i64 count, columns;  // the second is whole vectors, whose spare lanes repeat the last query
} Queries;

void TYPED(list_queries)(Queries *queries, const Problem *p, const Group *group, i64 row);

// panels[width, columns] = scale * the rows of q, or of an array that is laid out as y.
void TYPED(pack_queries)(T *panels, const Queries *queries, const T *rows, bool is_q, i64 width,
                         T scale);
// The reverse, from [width, QUERIES] with a factor for each column, to y or else a dense array.
void TYPED(unpack_queries)(T *rows, const Queries *queries, const T *tile, bool is_y, i64 width,
                           const T *factors);

// Whether the mask hides all these keys from all the queries.
bool TYPED(hides_all)(const Attention *in, const Queries *queries, i64 first, i64 count);
void TYPED(mask_tile)(T *scores, const Attention *in, const Queries *queries, i64 first, i64 count);

INLINE i64 most_visible(const Queries *queries) { return queries->at[queries->count - 1].visible; }

// Blocks of about equal size, and of whole strips.
INLINE i64 key_block(const Group *group) {
    return round_up(ceil_div(group->length, ceil_div(group->length, KEYS) ?: 1), TILE_ROWS);
}

// tile[count, columns] = rows[count, width] @ panels
INLINE void score(T *tile, const T *rows, i64 pitch, i64 count, i64 width, const T *panels,
                  const Queries *queries) {
    Strip top = {{rows, pitch, 1}, {panels, PANEL, width * PANEL}, width, queries->columns,
                 .c = tile, .c_stride = QUERIES};
    TYPED(multiply_strips)(&top, count);
}

// sums[width, columns] += rows[count, width]ᵀ @ tile
INLINE void add_weighted(T *sums, const T *rows, i64 count, i64 width, const T *tile,
                         const Queries *queries) {
    Strip top = {{rows, 1, padded(width)}, {tile, QUERIES, PANEL}, count, queries->columns,
                 .c = sums, .c_stride = QUERIES, .accumulates = true};
    TYPED(multiply_strips)(&top, width);
}

// A NaN may be lost, since it reaches the total anyway.
INLINE Vec peak_of(const T *column, i64 count, Vec peak) {
    Vec other = load(column + (count - 1) * QUERIES);
    for (i64 key = 0; key + 1 < count; key += 2) {
        peak = at_least(peak, load(column + key * QUERIES));
        other = at_least(other, load(column + (key + 1) * QUERIES));
    }
    return at_least(peak, other);
}

#endif
