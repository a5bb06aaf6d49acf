// The product under every convolution but the depthwise ones, and the packing of its panels.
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
        for (; at < length && count; at++, count--) *offsets++ = start + at * stride;
        if (!count) return;
        i64 k = 1;
        for (; ++index[k] == walk->axis[k].length; k++) {
            start -= (index[k] - 1) * walk->axis[k].stride;
            index[k] = 0;
        }
        start += walk->axis[k].stride;
    }
}

// One vector of columns that do not follow each other, by transposing where the terms do.
static void pack_across(T *panel, const T *b, const i64 *steps, i64 depth, const i64 *offsets,
                        i64 columns) {
    const T *column[LANES];
    for (int j = 0; j < LANES; j++) column[j] = b + offsets[min(j, columns - 1)];
    for (i64 k = 0; k < depth;) {
        if (k + LANES <= depth && steps[k + 1] == steps[k] + 1 && are_adjacent(steps + k)) {
            Vec square[LANES];
            UNROLL for (int j = 0; j < LANES; j++) square[j] = load(column[j] + steps[k]);
            transpose_square(square);
            UNROLL for (int j = 0; j < LANES; j++) store(panel + (k + j) * PANEL, square[j]);
            k += LANES;
        } else {
#define LANE_OF_COLUMN(j, step) column[j][step]
            store(panel + k * PANEL, (Vec){EACH_LANE(LANE_OF_COLUMN, steps[k])});
            k++;
        }
    }
}

void pack_gathered(T *panel, const T *b, const i64 *steps, i64 depth, const i64 *offsets,
                   i64 columns) {
    bool adjacent = true;
    for (i64 j = 1; j < columns; j++) adjacent &= offsets[j] == offsets[0] + j;
    if (!adjacent) {
        for (i64 j = 0; j < columns; j += LANES)
            pack_across(panel + j, b, steps, depth, offsets + j, columns - j);
        return;
    }
    b += offsets[0];
    for (i64 k = 0; k < depth; k++, panel += PANEL) {
        const T *row = b + steps[k];
        UNROLL for (int j = 0; j < PANEL; j += LANES)
            if (j < columns) store(panel + j, load_upto(row + j, columns - j, 0));
    }
}

INLINE void finish_row(const Gathered *product, Vec *sums, int vectors, i64 offset, i64 columns) {
    T *c = product->c + offset;
#define EACH_VECTOR UNROLL for (int v = 0, j = 0; v < vectors; v++, j += LANES)
    if (product->accumulates) EACH_VECTOR sums[v] += load_upto(c + j, columns - j, 0);
    if (product->bias) EACH_VECTOR sums[v] += load_upto(product->bias + j, columns - j, 0);
    if (product->residual)
        EACH_VECTOR sums[v] += load_upto(product->residual + offset + j, columns - j, 0);
    if (product->relu) EACH_VECTOR sums[v] = at_least(sums[v], splat(0));
    EACH_VECTOR store_upto(c + j, columns - j, sums[v]);
}

// Out of line, so that the many shapes of tile share the code for partial vectors.
static __attribute__((noinline)) void finish_ragged(const Gathered *product, const Vec *sums,
                                                    const i64 *c_rows, i64 rows) {
    Gathered own = *product;
    for (i64 j = 0, vectors = ceil_div(own.columns, LANES); j < own.columns; j += LANES, sums++) {
        for (i64 r = 0; r < rows; r++)
            finish_row(&own, (Vec[]){sums[r * vectors]}, 1, c_rows[r] + j, own.columns - j);
        if (own.bias) own.bias += LANES;
    }
}

// The address to prefetch, and how far it moves with each term.
typedef struct {
    uintptr_t address, step;
} Fetch;

INLINE void multiply_tiles(TileShape shape, const Gathered *product, i64 row, i64 end,
                           Fetch *fetch) {
    uintptr_t ahead = fetch->address, pace = fetch->step;
    for (; row < end; row += shape.rows) {
        const T *a[TILE_ROWS], *b = product->panel;
        UNROLL for (int r = 0; r < shape.rows; r++) a[r] = product->a + product->a_rows[row + r];
        Tile tile = tile_of_zeros(shape);
        const i64 *step = product->a_steps, *last = step + product->depth;
        do {
            __builtin_prefetch((const void *)ahead, 0, 2);
            tile_step(&tile, shape, a, *step, b);
            b += PANEL, ahead += pace;
        } while (++step < last);

        int count = shape.rows * shape.vectors;
        if (product->doubt) {
            Vec probe = tile.sums[0];
            UNROLL for (int i = 1; i < count; i++) probe += tile.sums[i];
            raise_doubt(product->doubt, probe);
        }
        const i64 *c_rows = product->c_rows + row;
        if (product->columns == shape.vectors * LANES) {
            const Gathered own = *product;  // which the stores cannot alias
            UNROLL for (int r = 0; r < shape.rows; r++)
                finish_row(&own, tile.sums + r * shape.vectors, shape.vectors, c_rows[r], PANEL);
        } else {
            Vec spilled[TILE_SUMS];
            UNROLL for (int i = 0; i < count; i++) spilled[i] = tile.sums[i];
            finish_ragged(product, spilled, c_rows, shape.rows);
        }
    }
    fetch->address = ahead;
}

#define DEFINE_TILES(rows, vectors)                                                              \
    static void tiles_##rows##x##vectors(const Gathered *p, i64 row, i64 end, Fetch *fetch) {    \
        multiply_tiles((TileShape){rows, vectors}, p, row, end, fetch);                          \
    }
#define NAME_TILES(rows, vectors) tiles_##rows##x##vectors,
EACH_TILE_SHAPE(DEFINE_TILES)
static void (*const tiles[])(const Gathered *, i64, i64, Fetch *) = {EACH_TILE_SHAPE(NAME_TILES)};

void multiply_gathered(const Gathered *product) {
    i64 rows = product->rows, count = ceil_div(rows, TILE_ROWS);
    Fetch fetch = {(uintptr_t)product->panel, 0};
    if (product->ahead) {
        i64 pace = ceil_div(product->ahead_count * sizeof(T), count * product->depth);
        fetch = (Fetch){(uintptr_t)product->ahead, min(pace, CACHE_LINE)};
    }
    // A low tile leaves the multipliers idle, so the last two share their rows evenly.
    i64 whole = rows % TILE_ROWS ? max(count - 2, 0) * TILE_ROWS : rows;
    if (whole) tiles[tile_shape_index(TILE_ROWS, product->columns)](product, 0, whole, &fetch);
    for (i64 row = whole, height; row < rows; row += height) {
        height = rows - row > TILE_ROWS ? (rows - row + 1) / 2 : rows - row;
        tiles[tile_shape_index(height, product->columns)](product, row, row + height, &fetch);
    }
}
