// The product by register tiles. A block of B stays in the second cache, and A passes by it in
// strips of a tile's height, each of which stays in the first.
// Types: floats i32 u32 u64
#include "gemm.h"

// A low tile has too few sums to hide the latency of adding to them, so several run abreast.
#define MAX_ABREAST (8 / TILE_VECTORS)
INLINE int tiles_abreast(TileShape shape) {
    if (shape.vectors < TILE_VECTORS || shape.rows > TILE_ROWS / 2) return 1;
    return shape.rows == 1 ? MAX_ABREAST : 2;
}

// With AVX2's narrow tile, the loop's own instructions are a sixth of a step, which shows whenever
// another thread shares the core. So the usual case is unrolled. Gives the steps that were taken.
#define UNROLLED_STEPS 8
INLINE i64 take_unrolled_steps(Tile *tile, TileShape shape, const Strip *strip, const T *b,
                               const T *later) {
    if (!IS_SIGNED || VECTOR_BYTES != 32 || shape.rows <= TILE_ROWS / 2 ||
        shape.vectors < TILE_VECTORS || strip->a.column_stride != 1 || strip->b.step != PANEL)
        return 0;
    const i64 steps = strip->depth & -UNROLLED_STEPS, pitch = strip->a.row_stride;
    const T *from = strip->a.data, *const end = b + steps * PANEL;
    for (i64 ahead = later - from; b != end; from += UNROLLED_STEPS, b += UNROLLED_STEPS * PANEL) {
        __asm__("" : "+r"(from), "+r"(b));  // or each row would get a pointer of its own to advance
        const T *a[TILE_ROWS];
        UNROLL for (int r = 0; r < shape.rows; r++) a[r] = from + r * pitch;
        __builtin_prefetch(from + ahead, 0, 2);
        UNROLL for (int k = 0; k < UNROLLED_STEPS; k++) tile_step(tile, shape, a, k, b + k * PANEL);
    }
    return steps;
}

INLINE void run_tiles(TileShape shape, int count, const Strip *strip, i64 column) {
    const T *a[TILE_ROWS], *b = strip->b.data + column / PANEL * strip->b.panel_stride;
    Tile tiles[MAX_ABREAST];
    UNROLL for (int t = 0; t < count; t++) tiles[t] = tile_of_zeros(shape);
    UNROLL for (int r = 0; r < shape.rows; r++) {
        a[r] = strip->a.data + r * strip->a.row_stride;
        UNROLL for (int j = shape.vectors * LANES; j > 0; j -= PER_LINE)
            __builtin_prefetch(strip->c + r * strip->c_stride + column + j - 1, 1);
    }
    // Each of a full strip's first tiles fetches a row of the next strip; two, if tiles are wide.
    const int fetched = TILE_VECTORS / 2;
    const i64 first = min(column / PANEL * fetched, TILE_ROWS - fetched);
    const T *later = matrix_from(strip->a, TILE_ROWS + first, 0).data;
    i64 at = take_unrolled_steps(tiles, shape, strip, b, later);
    b += at * PANEL;
    for (i64 k = strip->depth - at; k > 0; k--) {
        UNROLL for (int r = 0; r < fetched; r++)
            if (shape.rows == TILE_ROWS)
                __builtin_prefetch(later + r * strip->a.row_stride + at, 0, 2);
        UNROLL for (int t = 0; t < count; t++)
            tile_step(&tiles[t], shape, a, at, b + t * strip->b.panel_stride);
        at += strip->a.column_stride, b += strip->b.step;
    }
    i64 offsets[TILE_ROWS];
    UNROLL for (int r = 0; r < shape.rows; r++) offsets[r] = r * strip->c_stride;
    UNROLL for (int t = 0; t < count; t++) {
        i64 j = column + t * PANEL, columns = count > 1 ? PANEL : min(PANEL, strip->columns - j);
        Epilogue epilogue = epilogue_at(strip->epilogue, j, j);
        tile_store(&tiles[t], shape, strip->c + j, offsets, columns, strip->accumulates, &epilogue);
    }
}

// Does as many tiles from `column` on as have this shape, and gives the column after them.
INLINE i64 run_strip(TileShape shape, const Strip *strip, i64 column) {
    const int abreast = tiles_abreast(shape);
    if (abreast > 1)
        for (; column + abreast * PANEL <= strip->columns; column += abreast * PANEL)
            run_tiles(shape, abreast, strip, column);
    for (; column + (shape.vectors - 1) * LANES < strip->columns; column += PANEL)
        run_tiles(shape, 1, strip, column);
    return column;
}

#define DEFINE_STRIP(rows, vectors)                                                              \
    static i64 strip_##rows##x##vectors(const Strip *strip, i64 column) {                        \
        return run_strip((TileShape){rows, vectors}, strip, column);                             \
    }
#define LIST_STRIP(rows, vectors) strip_##rows##x##vectors,
EACH_TILE_SHAPE(DEFINE_STRIP)
static i64 (*const strips[])(const Strip *, i64) = {EACH_TILE_SHAPE(LIST_STRIP)};

INLINE void multiply_strip(const Strip *strip, i64 rows) {
    for (i64 column = 0; column < strip->columns;)
        column = strips[tile_shape_index(rows, min(PANEL, strip->columns - column))](strip, column);
}

// The last two strips share their rows evenly, since a tile of one or two rows is slow.
INLINE i64 strip_height(i64 rows_left) {
    return rows_left <= TILE_ROWS ? rows_left : min(TILE_ROWS, (rows_left + 1) / 2);
}

// Passes all `m` rows of A by one block of B, starting from the strip at the top.
static void multiply_block(Strip strip, i64 m, i64 packed_rows, T *room) {
    const Matrix a = strip.a;
    Pending pending = {.activation = strip.epilogue.activation};
    for (i64 row = 0, rows; row < m; row += rows) {
        if (packed_rows) {
            i64 within = row % packed_rows;
            if (!within)
                TYPED(pack_strips)(room, matrix_from(a, row, 0), min(packed_rows, m - row),
                                   strip.depth);
            strip.a = (Matrix){room + within * strip.depth, 1, TILE_ROWS};
            rows = min(TILE_ROWS, m - row);
        } else {
            strip.a = matrix_from(a, row, 0);
            rows = strip_height(m - row);
        }
        multiply_strip(&strip, rows);
        if (has_formula(strip.epilogue))
            for (i64 r = 0; r < rows; r++)
                add_pending(&pending, strip.c + r * strip.c_stride, strip.columns);
        strip.c += rows * strip.c_stride;
        strip.epilogue = epilogue_at(strip.epilogue, 0, rows * strip.c_stride);
    }
    flush_pending(&pending);
}

void TYPED(multiply_strips)(const Strip *top, i64 m) { multiply_block(*top, m, 0, NULL); }

static Panels panels_of(Matrix b, i64 method, i64 row, i64 depth, i64 column, i64 columns,
                        T *room) {
    if (method == PREPACKED) {
        const T *block = b.data + row * b.row_stride;
        return (Panels){block + (b.column_stride + column) * depth, PANEL, depth * PANEL};
    }
    b = matrix_from(b, row, column);
    if (method == IN_PLACE && columns % LANES == 0) return (Panels){b.data, b.row_stride, PANEL};
    // The spare row keeps the panels, which are written side by side, in different cache sets.
    TYPED(pack_panels)(room, (depth + 1) * PANEL, b, depth, columns);
    return (Panels){room, PANEL, (depth + 1) * PANEL};
}

// In place, a last panel that ends within a vector is a block of its own, and is packed after all.
INLINE i64 block_width(const Blocking *blocking, i64 left) {
    if (left > blocking->width) return blocking->width;
    bool is_ragged = blocking->method == IN_PLACE && left % LANES && left > PANEL;
    return is_ragged ? left / PANEL * PANEL : left;
}

void TYPED(multiply_by_tiles)(const Product *product, const Blocking *blocking) {
    T *room_for_a = declops_thread_scratch();
    T *room_for_b = room_for_a + round_up(blocking->packed_rows * blocking->depth, PANEL);
    for (i64 j = 0, columns; j < product->n; j += columns) {
        columns = block_width(blocking, product->n - j);
        for (i64 k = 0; k < product->k; k += blocking->depth) {
            i64 depth = min(blocking->depth, product->k - k);
            Strip top = {
                .a = matrix_from(product->a, 0, k),
                .b = panels_of(product->b, blocking->method, k, depth, j, columns, room_for_b),
                .depth = depth,
                .columns = columns,
                .c = product->c + j,
                .c_stride = product->c_stride,
                .accumulates = k > 0,
                .epilogue = epilogue_at(epilogue_after(product, k + depth), j, j),
            };
            multiply_block(top, product->m, blocking->packed_rows, room_for_a);
        }
    }
}

// Matrices so small that setting up blocks would take longer than the arithmetic. B's rows are
// contiguous. Spare rows of the tile repeat the last.
void TYPED(multiply_small)(const Product *product) {
    enum { ROWS = 4 };
    const Product p = *product;
    for (i64 i = 0; i < p.m; i += ROWS)
        for (i64 j = 0; j < p.n; j += LANES) {
            Vec sums[ROWS] = {0};
            for (i64 k = 0; k < p.k; k++) {
                Vec row = load_upto(p.b.data + k * p.b.row_stride + j, p.n - j, 0);
                UNROLL for (int r = 0; r < ROWS; r++) {
                    T factor = *matrix_from(p.a, min(i + r, p.m - 1), k).data;
                    sums[r] = mul_add(splat(factor), row, sums[r]);
                }
            }
            Epilogue epilogue = epilogue_at(p.epilogue, j, 0);
            UNROLL for (int r = 0; r < ROWS; r++)
                if (i + r < p.m)
                    store_sums(epilogue, sums[r], p.c, (i + r) * p.c_stride + j, p.n - j);
        }
    apply_formula_to(product);
}
