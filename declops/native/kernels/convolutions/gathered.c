// The product under every convolution but the depthwise ones.
// Types: floats
#include "gathered.h"

void list_offsets(const Walk *walk, i64 first, i64 count, i64 *offsets) {
    i64 index[8] = {0}, start = 0, length = walk->axis[0].length, stride = walk->axis[0].stride;
    for (i64 k = 0; first; k++) {
        index[k] = first % walk->axis[k].length;
        first /= walk->axis[k].length;
        if (k) start += index[k] * walk->axis[k].stride;
    }
    for (i64 at = index[0];; at = 0) {
        i64 run = min(length - at, count), offset = start + at * stride;
        for (i64 i = 0; i < run; i++, offset += stride) *offsets++ = offset;
        if (!(count -= run)) return;
        i64 k = 1;
        for (; ++index[k] == walk->axis[k].length; k++) {
            start -= (index[k] - 1) * walk->axis[k].stride;
            index[k] = 0;
        }
        start += walk->axis[k].stride;
    }
}

INLINE void add_overlapping(TileShape shape, const Gathered *product, const Vec *sums,
                            const i64 *c_rows) {
    T *rows[TILE_ROWS];
    i64 at[TILE_VECTORS];
    UNROLL for (int r = 0; r < shape.rows; r++) rows[r] = product->c + c_rows[r];
    UNROLL for (int v = 0; v < shape.vectors; v++) at[v] = product->c_vectors[v];
    EACH_SUM(shape.rows, shape.vectors)
        store(rows[r] + at[j / LANES], sums[i] + load(rows[r] + at[j / LANES]));
}

// The prefetches with each pair of terms, enough for four tiles to bring in a whole panel.
#define FETCHES (PANEL > 2 * PER_LINE ? 2 : 1)

// The address to prefetch, and how far it moves each time.
typedef struct {
    uintptr_t address, step;
} Fetch;

INLINE void multiply_tiles(TileShape shape, const Gathered *product, i64 row, i64 end,
                           Fetch *fetch) {
    uintptr_t ahead = fetch->address, pace = fetch->step;
    for (; row < end; row += shape.rows) {
        const T *a[TILE_ROWS], *b = product->panel;
        UNROLL for (int r = 0; r < shape.rows; r++) a[r] = product->a + product->a_rows[row + r];
        for (i64 s = 0; s < product->stream_count; s++) advance(product->streams + s);
        Tile tile = tile_of_zeros(shape);
        const i64 *step = product->a_steps;
        for (i64 pairs = product->depth / 2; pairs; pairs--, step += 2, b += 2 * PANEL) {
            UNROLL for (int k = 0; k < FETCHES; k++, ahead += pace)
                __builtin_prefetch((const void *)ahead, 0, 2);
            tile_step(&tile, shape, a, step[0], b);
            tile_step(&tile, shape, a, step[1], b + PANEL);
        }
        if (product->depth % 2) tile_step(&tile, shape, a, *step, b);

        if (product->row_bias)
            EACH_SUM(shape.rows, shape.vectors) tile.sums[i] += product->row_bias[row + r];
        const i64 *c_rows = product->c_rows + row;
        if (product->c_vectors) add_overlapping(shape, product, tile.sums, c_rows);
        else
            tile_store(&tile, shape, product->c, c_rows, product->columns, product->accumulates,
                       &product->epilogue);
    }
    fetch->address = ahead;
}

#define DEFINE_TILES(rows, vectors)                                                              \
    static void tiles_##rows##x##vectors(const Gathered *p, i64 row, i64 end, Fetch *fetch) {    \
        multiply_tiles((TileShape){rows, vectors, false}, p, row, end, fetch);                   \
    }
#define NAME_TILES(rows, vectors) tiles_##rows##x##vectors,
EACH_TILE_SHAPE(DEFINE_TILES)
static void (*const tiles[])(const Gathered *, i64, i64, Fetch *) = {EACH_TILE_SHAPE(NAME_TILES)};

void multiply_gathered(const Gathered *product) {
    i64 rows = product->rows, count = ceil_div(rows, TILE_ROWS);
    Fetch fetch = {(uintptr_t)product->panel, 0};
    if (product->ahead) {
        i64 pace = ceil_div(2 * product->ahead_count * sizeof(T),
                            FETCHES * count * product->depth);
        fetch = (Fetch){(uintptr_t)product->ahead, min(pace, CACHE_LINE)};
    }
    // A low tile leaves the multipliers idle, so the heights differ by one at most.
    i64 low = TILE_ROWS, columns = product->columns;
    while (low * count > rows) low--;
    i64 split = (rows - low * count) * (low + 1);
    if (split) tiles[tile_shape_index(low + 1, columns)](product, 0, split, &fetch);
    tiles[tile_shape_index(low, columns)](product, split, rows, &fetch);
}
