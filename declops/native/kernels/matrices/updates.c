// Subtracting a product in place, on the tiles of the matrix product.
// Types: floats
#include "updates.h"

#define DEPTH 128          // rows of a panel of b, which stay in the first cache
#define BAND (16 * TILE_ROWS)  // the rows of c that are worth packing a panel for
// A smaller product takes less time than its rows take to move to another core's cache.
#define MIN_SHARED_TERMS (1 << 19)

INLINE void subtract_tile(TileShape shape, Block c, Matrix a, const T *panel, i64 depth,
                          i64 columns) {
    const T *rows[TILE_ROWS];
    i64 offsets[TILE_ROWS];
    UNROLL for (int r = 0; r < shape.rows; r++)
        rows[r] = a.data + r * a.row_stride, offsets[r] = r * c.stride;
    Tile tile = tile_of_zeros(shape);
    for (i64 k = 0; k < depth; k++)
        tile_step(&tile, shape, rows, k * a.column_stride, panel + k * PANEL);
    UNROLL for (int i = 0; i < shape.rows * shape.vectors; i++) tile.sums[i] = -tile.sums[i];
    tile_store(&tile, shape, c.data, offsets, columns, true, &(Epilogue){0});
}

#define TILE_FUNCTION(rows, vectors)                                                             \
    static void tile_##rows##_##vectors(Block c, const Matrix *a, const T *panel, i64 depth,     \
                                        i64 columns) {                                           \
        subtract_tile((TileShape){rows, vectors, false}, c, *a, panel, depth, columns);          \
    }
#define TILE_NAME(rows, vectors) tile_##rows##_##vectors,
EACH_TILE_SHAPE(TILE_FUNCTION)
static __typeof__(tile_1_1) *const TILES[] = {EACH_TILE_SHAPE(TILE_NAME)};

// The rows from `first` up to `last` of the panel of columns that begins at `column`.
static void subtract_panel(const Update *in, i64 column, i64 first, i64 last) {
    THREAD_BUFFER(T, panel, DEPTH * PANEL);
    i64 columns = min(PANEL, in->n - column);
    last = min(last, in->upper ? min(in->m, column + columns) : in->m);
    for (i64 k = 0; k < in->k && first < last; k += DEPTH) {
        i64 depth = min(DEPTH, in->k - k);
        TYPED(pack_panels)(panel, 0, matrix_from(in->b, k, column), depth, columns);
        for (i64 row = first; row < last; row += TILE_ROWS) {
            Matrix a = matrix_from(in->a, row, k);
            TILES[tile_shape_index(min(TILE_ROWS, last - row), columns)](
                block_from(in->c, row, column), &a, panel, depth, columns);
        }
    }
}

// The items are the bands of each panel in turn.
static void subtract_bands(const Update *in, i64 item, i64 end) {
    for (i64 bands = ceil_div(in->m, BAND), count; item < end; item += count) {
        count = min(end - item, bands - item % bands);
        subtract_panel(in, item / bands * PANEL, item % bands * BAND,
                       (item % bands + count) * BAND);
    }
}

void TYPED(subtract_product)(const Update *in) {
    i64 items = ceil_div(in->m, BAND) * ceil_div(in->n, PANEL);
    if (in->m * in->n * in->k < MIN_SHARED_TERMS) subtract_bands(in, 0, items);
    else PARALLEL_FOR(items, 1, subtract_bands, in);
}
