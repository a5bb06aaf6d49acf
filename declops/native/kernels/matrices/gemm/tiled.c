// The product by register tiles. A block of B stays in the second cache, and A passes by it in
// strips of a tile's height, each of which stays in the first.
// Types: floats i32 u32 u64
#include "gemm.h"
#include "lookahead.h"

// A low tile has too few sums to hide the latency of adding to them, so several run abreast.
#define MAX_ABREAST (8 / TILE_VECTORS)
INLINE int tiles_abreast(TileShape shape) {
    if (shape.vectors < TILE_VECTORS || shape.rows > TILE_ROWS / 2) return 1;
    return shape.rows == 1 ? MAX_ABREAST : 2;
}

// A low tile waits for B as it is, and so fetches nothing else.
INLINE bool is_tall(TileShape shape) { return shape.rows > TILE_ROWS / 2; }

// With AVX2's narrow tile, the loop's own instructions are a sixth of a step, which shows whenever
// another thread shares the core. So the usual case is unrolled. Gives the steps that were taken.
#define UNROLLED_STEPS 8
INLINE i64 take_unrolled_steps(Tile *tile, TileShape shape, const Strip *strip, i64 column,
                               const T *b, Lookahead *ahead) {
    if (!IS_SIGNED || VECTOR_BYTES != 32 || !is_tall(shape) || shape.vectors < TILE_VECTORS ||
        strip->a.column_stride != 1 || strip->b.step != PANEL)
        return 0;
    const i64 steps = strip->depth & -UNROLLED_STEPS, pitch = strip->a.row_stride;
    const T *from = strip->a.data, *const end = b + steps * PANEL;
    // Each of the first tiles fetches a row of the next strip.
    const i64 later = (shape.rows + min(column / PANEL, TILE_ROWS - 1)) * pitch;
    for (; b != end; from += UNROLLED_STEPS, b += UNROLLED_STEPS * PANEL) {
        __asm__("" : "+r"(from), "+r"(b));  // or each row would get a pointer of its own to advance
        const T *a[TILE_ROWS];
        UNROLL for (int r = 0; r < shape.rows; r++) a[r] = from + r * pitch;
        __builtin_prefetch(from + later, 0, 2);
        for (i64 k = 0; ahead->rows && k < UNROLLED_STEPS; k += ahead->interval) take_piece(ahead);
        UNROLL for (int k = 0; k < UNROLLED_STEPS; k++) tile_step(tile, shape, a, k, b + k * PANEL);
    }
    return steps;
}

INLINE void run_tiles(TileShape shape, int count, const Strip *strip, i64 column,
                      Lookahead *ahead) {
    const Panels panels = strip->b;
    const T *a[TILE_ROWS], *b = panels.data + column / PANEL * panels.panel_stride;
    Tile tiles[MAX_ABREAST];
    UNROLL for (int t = 0; t < count; t++) tiles[t] = tile_of_zeros(shape);
    UNROLL for (int r = 0; r < shape.rows; r++) {
        a[r] = strip->a.data + r * strip->a.row_stride;
        UNROLL for (int j = shape.vectors * LANES; j > 0; j -= PER_LINE)
            __builtin_prefetch(strip->c + r * strip->c_stride + column + j - 1, 1);
    }
    i64 at = take_unrolled_steps(tiles, shape, strip, column, b, ahead);
    b += at * PANEL;
    for (i64 left = strip->depth - at, a_step = strip->a.column_stride; left > 0;) {
        i64 steps = left;
        if (is_tall(shape) && !column) {  // the first tile fetches the next strip
            i64 next = at + shape.rows * strip->a.row_stride;
            UNROLL for (int r = 0; r < shape.rows; r++) __builtin_prefetch(a[r] + next, 0, 2);
            steps = min(steps, PER_LINE);
        }
        if (is_tall(shape) && ahead->rows) take_piece(ahead), steps = min(steps, ahead->interval);
        left -= steps;
        do {
            UNROLL for (int t = 0; t < count; t++)
                tile_step(&tiles[t], shape, a, at, b + t * panels.panel_stride);
            at += a_step, b += panels.step;
        } while (--steps);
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
INLINE i64 run_strip(TileShape shape, const Strip *strip, i64 column, Lookahead *ahead) {
    const int abreast = tiles_abreast(shape);
    if (abreast > 1)
        for (; column + abreast * PANEL <= strip->columns; column += abreast * PANEL)
            run_tiles(shape, abreast, strip, column, ahead);
    for (; column + (shape.vectors - 1) * LANES < strip->columns; column += PANEL)
        run_tiles(shape, 1, strip, column, ahead);
    return column;
}

#define DEFINE_STRIP(rows, vectors)                                                              \
    static i64 strip_##rows##x##vectors(const Strip *strip, i64 column, Lookahead *ahead) {      \
        if (MAY_HOLD_QUADS && strip->holds_quads)                                                \
            return run_strip((TileShape){rows, vectors, true}, strip, column, ahead);            \
        return run_strip((TileShape){rows, vectors, false}, strip, column, ahead);               \
    }
#define LIST_STRIP(rows, vectors) strip_##rows##x##vectors,
EACH_TILE_SHAPE(DEFINE_STRIP)
static i64 (*const strips[])(const Strip *, i64, Lookahead *) = {EACH_TILE_SHAPE(LIST_STRIP)};

INLINE void multiply_strip(const Strip *strip, i64 rows, Lookahead *ahead) {
    for (i64 column = 0; column < strip->columns;) {
        i64 shape = tile_shape_index(rows, min(PANEL, strip->columns - column));
        column = strips[shape](strip, column, ahead);
    }
}

// The last two strips share their rows evenly, since a tile of one or two rows is slow.
INLINE i64 strip_height(i64 rows_left) {
    return rows_left <= TILE_ROWS ? rows_left : min(TILE_ROWS, (rows_left + 1) / 2);
}

// Passes all `m` rows of A by one block of B, starting from the strip at the top. Meanwhile it
// reads `ahead`.
static void multiply_block(Strip strip, i64 m, i64 packed_rows, T *room, Lookahead ahead) {
    const Matrix a = strip.a;
    Pending pending = {.activation = strip.epilogue.activation};
    i64 tiles = ceil_div(m, TILE_ROWS) * ceil_div(strip.columns, PANEL);
    if (ahead.rows) ahead.interval = max(tiles * strip.depth / (ahead.rows * ahead.pieces), 1);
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
        multiply_strip(&strip, rows, &ahead);
        if (has_formula(strip.epilogue))
            for (i64 r = 0; r < rows; r++)
                add_pending(&pending, strip.c + r * strip.c_stride, strip.columns);
        strip.c += rows * strip.c_stride;
        strip.epilogue = epilogue_at(strip.epilogue, 0, rows * strip.c_stride);
    }
    flush_pending(&pending);
    while (ahead.panels && ahead.rows) take_piece(&ahead);
}

void TYPED(multiply_strips)(const Strip *top, i64 m) {
    multiply_block(*top, m, 0, NULL, (Lookahead){0});
}

// Of B. The one after the last has no columns.
typedef struct {
    i64 row, depth, column, columns;
} Block;

// In place, a last panel that ends within a vector is a block of its own, and is packed after all.
INLINE i64 block_width(const Blocking *blocking, i64 left) {
    if (left > blocking->width) return blocking->width;
    bool is_ragged = blocking->method == IN_PLACE && left % LANES && left > PANEL;
    return is_ragged ? left / PANEL * PANEL : left;
}

INLINE Block block_after(Block last, const Product *product, const Blocking *blocking) {
    i64 row = last.row + last.depth, column = last.column;
    if (row == product->k) row = 0, column += last.columns;
    return (Block){row, min(blocking->depth, product->k - row), column,
                   block_width(blocking, product->n - column)};
}

// The spare row keeps the panels, which are written side by side, in different cache sets.
INLINE i64 panel_room(i64 depth) { return (depth + 1) * PANEL; }

// So many of its columns are `packed` already.
static Panels panels_of(Matrix b, i64 method, Block block, T *room, i64 packed) {
    if (method == PREPACKED) {
        const T *rows = b.data + block.row * b.row_stride;
        i64 column = b.column_stride + block.column;
        return (Panels){rows + column * block.depth, PANEL, block.depth * PANEL};
    }
    b = matrix_from(b, block.row, block.column + packed);
    if (method == IN_PLACE && block.columns % LANES == 0)
        return (Panels){b.data, b.row_stride, PANEL};
    i64 stride = panel_room(block.depth);
    if (packed < block.columns)
        TYPED(pack_panels)(room + packed / PANEL * stride, stride, b, block.depth,
                           block.columns - packed);
    return (Panels){room, PANEL, stride};
}

#define LEAD_BYTES 4096

// For a B that is PREPACKED, or whose rows are contiguous; then only for its whole panels.
static Lookahead lookahead_to(Matrix b, i64 method, Block block, T *room) {
    const i64 whole = block.columns / PANEL;
    if (method == PREPACKED && block.columns)
        return (Lookahead){panels_of(b, method, block, NULL, 0).data, 1,
                           .pieces = block.depth * ceil_div(block.columns, PANEL)};
    if (!whole) return (Lookahead){0};
    b = matrix_from(b, block.row, block.column);
    return (Lookahead){b.data, block.depth, whole, b.row_stride, room, panel_room(block.depth),
                       .lead = ceil_div(LEAD_BYTES / ELEMENT_BYTES, whole * PANEL) * b.row_stride};
}

void TYPED(multiply_by_tiles)(const Product *product, const Blocking *blocking) {
    T *room_for_a = declops_thread_scratch();
    T *room = room_for_a + round_up(blocking->packed_rows * blocking->depth, PANEL), *spare = room;
    if (blocking->looks_ahead) spare += blocking->width / PANEL * panel_room(blocking->depth);
    Lookahead ahead = {0};
    for (Block block = block_after((Block){0}, product, blocking); block.columns;) {
        i64 packed = ahead.panels ? ahead.pieces * PANEL : 0, j = block.column;
        Strip top = {
            .a = matrix_from(product->a, 0, block.row),
            .b = panels_of(product->b, blocking->method, block, room, packed),
            .depth = block.depth,
            .columns = block.columns,
            .c = product->c + j,
            .c_stride = product->c_stride,
            .accumulates = block.row > 0,
            .epilogue = epilogue_at(epilogue_after(product, block.row + block.depth), j, j),
            .holds_quads = blocking->holds_quads,
        };
        block = block_after(block, product, blocking);
        if (blocking->looks_ahead) {
            T *in_use = room;
            room = spare, spare = in_use;
            ahead = lookahead_to(product->b, blocking->method, block, room);
        }
        multiply_block(top, product->m, blocking->packed_rows, room_for_a, ahead);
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
