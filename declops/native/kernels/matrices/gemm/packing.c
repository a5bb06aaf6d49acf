// Copying blocks of the operands into the order in which a tile reads them.
// Types: floats i32 u32 u64
#include "gemm.h"

EXPORT(panels, PANEL, MAY_USE_VNNI);

// Rows are copied a few at a time, while the next few are fetched. With a stride that is a power
// of two they all fall in one set of the cache, which has room for eight.
#define ROWS_AT_ONCE 4

static void pack_from_rows(T *panels, i64 panel_stride, Matrix b, i64 depth, i64 columns) {
    i64 whole = columns / PANEL * PANEL;
    for (i64 first = 0; first < depth; first += ROWS_AT_ONCE) {
        i64 last = min(first + ROWS_AT_ONCE, depth);
        for (i64 j = 0; j < whole; j += PANEL)
            for (i64 k = first; k < last; k++) {
                const T *from = b.data + k * b.row_stride + j;
                __builtin_prefetch(from + ROWS_AT_ONCE * b.row_stride);
                UNROLL for (int lane = 0; lane < PANEL; lane += LANES)
                    store(panels + j / PANEL * panel_stride + k * PANEL + lane, load(from + lane));
            }
    }
    for (i64 j = whole; j < columns; j += LANES)
        for (i64 k = 0; k < depth; k++)
            store(panels + whole / PANEL * panel_stride + k * PANEL + j - whole,
                  load_upto(b.data + k * b.row_stride + j, columns - j, 0));
}

// Each of the next two packs one vector's width of a panel.

static void pack_from_columns(T *to, Matrix b, i64 depth) {
    i64 k = 0;
    for (; k + LANES <= depth; k += LANES) {
        Vec square[LANES];
        UNROLL for (int j = 0; j < LANES; j++) square[j] = load(b.data + j * b.column_stride + k);
        transpose_square(square);
        UNROLL for (int i = 0; i < LANES; i++) store(to + (k + i) * PANEL, square[i]);
    }
    for (; k < depth; k++)
        for (int j = 0; j < LANES; j++) to[k * PANEL + j] = b.data[j * b.column_stride + k];
}

static void pack_from_anywhere(T *to, Matrix b, i64 depth, i64 columns) {
    for (i64 k = 0; k < depth; k++, to += PANEL) {
        store(to, splat(0));
        for (i64 j = 0; j < columns; j++) to[j] = *matrix_from(b, k, j).data;
    }
}

void TYPED(pack_panels)(T *panels, i64 panel_stride, Matrix b, i64 depth, i64 columns) {
    if (b.column_stride == 1) {
        pack_from_rows(panels, panel_stride, b, depth, columns);
        return;
    }
    for (i64 j = 0; j < columns; j += LANES) {
        T *to = panels + j / PANEL * panel_stride + j % PANEL;
        Matrix from = matrix_from(b, 0, j);
        if (b.row_stride == 1 && j + LANES <= columns) pack_from_columns(to, from, depth);
        else pack_from_anywhere(to, from, depth, min(LANES, columns - j));
    }
}

void TYPED(pack_strips)(T *strips, Matrix a, i64 rows, i64 depth) {
    i64 adjacent = a.row_stride == 1 ? rows / TILE_ROWS * TILE_ROWS : 0;
    for (i64 k = 0; k < depth; k++) {
        const T *from = matrix_from(a, 0, k).data;
        for (i64 i = 0; i < adjacent; i += TILE_ROWS) {
            __builtin_prefetch(from + 2 * ROWS_AT_ONCE * a.column_stride + i);
            memcpy(strips + i * depth + k * TILE_ROWS, from + i, TILE_ROWS * sizeof(T));
        }
    }
    for (i64 i = adjacent; i < rows; i++) {
        T *to = strips + i / TILE_ROWS * TILE_ROWS * depth + i % TILE_ROWS;
        for (i64 k = 0; k < depth; k++) to[k * TILE_ROWS] = *matrix_from(a, i, k).data;
    }
}

// Packs each of `count` matrices whole, as blocks of `depth` rows, for the method PREPACKED.
// The matrices start `stride` apart, and their packed forms `room` apart.
ARGUMENTS(Pack, const T *b; T *packed; i64 count; i64 stride; i64 room; i64 k; i64 n;
          i64 row_stride; i64 column_stride; i64 depth);

// The panels vary slowest, so that a thread packs the columns that it will be multiplying by.
static void pack_columns(const Pack *args, i64 begin, i64 end) {
    i64 column = begin * PANEL, columns = min(end * PANEL, args->n) - column;
    for (i64 index = 0; index < args->count; index++) {
        Matrix b = {args->b + index * args->stride, args->row_stride, args->column_stride};
        for (i64 k = 0; k < args->k; k += args->depth) {
            i64 depth = min(args->depth, args->k - k);
            T *block = args->packed + index * args->room + k * round_up(args->n, PANEL);
            TYPED(pack_panels)(block + column * depth, depth * PANEL, matrix_from(b, k, column),
                               depth, columns);
        }
    }
}

KERNEL(pack_matrices, Pack) {
    i64 panels = ceil_div(args->n, PANEL), share = ceil_div(panels, declops_team_size());
    PARALLEL_FOR(panels, max(share, grain_for(args->count * args->k * PANEL)), pack_columns, args);
}
