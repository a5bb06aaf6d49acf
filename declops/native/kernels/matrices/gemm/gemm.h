// One thread's matrix product, for kernels that share out the work themselves.
//
// The order in which an element's terms are added depends only on the Blocking, which the planner
// derives from the whole problem. So however C is cut among threads, its bits are the same.
#ifndef DECLOPS_GEMM_GEMM_H
#define DECLOPS_GEMM_GEMM_H

#include "tile.h"

typedef struct {
    const T *data;
    i64 row_stride, column_stride;
} Matrix;

// `Method` in gemm.py says when each is used.
enum { PACKING, PREPACKED, IN_PLACE, SMALL, DOTS, LONG_DOTS };

// A planner passes this as a list of numbers.
typedef struct {
    i64 method;
    i64 depth, width;  // of the block of B that is worked on at a time
    i64 packed_rows;   // how many rows of A to pack at a time, or 0 to read A in place
    i64 looks_ahead;   // whether each block is read while the one before it is multiplied
    i64 holds_quads;   // as in TileShape
} Blocking;

// c = epilogue(a @ b), for a [m, k] and b [k, n], with k > 0. A PREPACKED `b` has its padded
// number of columns for a row stride, and the column that it starts from for a column stride.
typedef struct {
    i64 m, n, k;
    Matrix a, b;
    T *c;
    i64 c_stride;
    Epilogue epilogue;
} Product;

typedef struct {
    const T *data;
    i64 step, panel_stride;  // to the next row, and to the next PANEL columns
} Panels;

// A row of tiles.
typedef struct {
    Matrix a;
    Panels b;
    i64 depth, columns;
    T *c;
    i64 c_stride;
    bool accumulates;
    Epilogue epilogue;
    bool holds_quads;
} Strip;

INLINE Matrix matrix_from(Matrix x, i64 row, i64 column) {
    x.data += row * x.row_stride + column * x.column_stride;
    return x;
}

INLINE Matrix prepacked(const T *panels, i64 columns) {
    return (Matrix){panels, round_up(columns, PANEL), 0};
}

// Part of a product. The first column is a multiple of PANEL.
INLINE Product product_part(Product whole, const Blocking *blocking, i64 row, i64 rows, i64 column,
                            i64 columns) {
    Product part = whole;
    i64 offset = row * whole.c_stride + column;
    part.m = rows, part.n = columns;
    part.a = matrix_from(whole.a, row, 0);
    if (blocking->method == PREPACKED) part.b.column_stride += column;
    else part.b = matrix_from(whole.b, 0, column);
    part.c += offset;
    part.epilogue = epilogue_at(whole.epilogue, column, offset);
    return part;
}

// The epilogue of the block of terms that ends at `last`: only the last block has one.
INLINE Epilogue epilogue_after(const Product *product, i64 last) {
    return last == product->k ? product->epilogue : (Epilogue){0};
}

// The epilogue's formula, if it has one, over all of C.
INLINE void apply_formula_to(const Product *product) {
    if (!has_formula(product->epilogue)) return;
    Pending pending = {.activation = product->epilogue.activation};
    for (i64 i = 0; i < product->m; i++)
        add_pending(&pending, product->c + i * product->c_stride, product->n);
    flush_pending(&pending);
}

// For sums that were stored without it.
INLINE void apply_epilogue_in_place(const Product *p) {
    if (is_plain(p->epilogue)) return;
    for (i64 i = 0; i < p->m; i++)
        for (i64 j = 0, at = i * p->c_stride; j < p->n; j += LANES, at += LANES)
            store_sums(epilogue_at(p->epilogue, j, 0), load_upto(p->c + at, p->n - j, 0), p->c, at,
                       p->n - j);
    apply_formula_to(p);
}

// With no other lines to fill a tile, the sums that hide latency are parts of the one product.
INLINE T long_dot(const T *x, const T *y, i64 depth) {
    Vec sums[4] = {0};
    i64 k = 0;
    for (; k + 4 * LANES <= depth; k += 4 * LANES)
        UNROLL for (int v = 0; v < 4; v++)
            sums[v] = mul_add(load(x + k + v * LANES), load(y + k + v * LANES), sums[v]);
    Vec sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    for (; k < depth; k += LANES)
        sum = mul_add(load_upto(x + k, depth - k, 0), load_upto(y + k, depth - k, 0), sum);
    return lane_sum(sum)[0];
}

// Packs `depth` rows of `b` as panels.
void TYPED(pack_panels)(T *panels, i64 panel_stride, Matrix b, i64 depth, i64 columns);
// Packs `depth` columns of `a` as strips of TILE_ROWS rows, each stored by columns.
void TYPED(pack_strips)(T *strips, Matrix a, i64 rows, i64 depth);

// Passes `m` rows of A, in place, by one block of B, starting from the strip at the top.
void TYPED(multiply_strips)(const Strip *top, i64 m);

void TYPED(multiply_by_tiles)(const Product *product, const Blocking *blocking);
void TYPED(multiply_by_dots)(const Product *product, const Blocking *blocking);
void TYPED(multiply_small)(const Product *product);

// It uses the thread's scratch memory, as much as `Blocking.scratch_bytes` in Python says.
INLINE void multiply(const Product *product, const Blocking *blocking) {
    if (blocking->method == SMALL) TYPED(multiply_small)(product);
    else if (blocking->method >= DOTS) TYPED(multiply_by_dots)(product, blocking);
    else TYPED(multiply_by_tiles)(product, blocking);
}

#endif
