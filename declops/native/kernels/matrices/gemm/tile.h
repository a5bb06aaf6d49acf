// The register tile under every matrix product, as inline pieces that a kernel puts together:
//
//     Tile tile = tile_of_zeros(shape);
//     for (each k) tile_step(&tile, shape, a, k * a_step, b + k * PANEL);
//     tile_store(&tile, shape, c, offsets, columns, accumulates, epilogue);
//
// `shape` must be a constant where these are inlined, or the sums will not stay in registers.
// EACH_TILE_SHAPE instantiates a function for every smaller shape, which is how edges are done.
#ifndef DECLOPS_GEMM_TILE_H
#define DECLOPS_GEMM_TILE_H

#include "../../common/epilogue.h"

// The sums, one row of B and one broadcast element of A must fit in the registers together.
#define TILE_ROWS 6
#if VECTOR_REGISTERS == 32
#define TILE_VECTORS 4
#define EACH_TILE_WIDTH(f, rows) f(rows, 1) f(rows, 2) f(rows, 3) f(rows, 4)
#else
#define TILE_VECTORS 2
#define EACH_TILE_WIDTH(f, rows) f(rows, 1) f(rows, 2)
#endif
// f(rows, vectors) for each shape, in the order of `tile_shape_index`.
#define EACH_TILE_SHAPE(f)                                                                       \
    EACH_TILE_WIDTH(f, 1) EACH_TILE_WIDTH(f, 2) EACH_TILE_WIDTH(f, 3)                            \
    EACH_TILE_WIDTH(f, 4) EACH_TILE_WIDTH(f, 5) EACH_TILE_WIDTH(f, 6)

// Packed B is cut into panels of this many columns, each stored by rows and padded with zeros.
#define PANEL (TILE_VECTORS * LANES)
#define TILE_SUMS (TILE_ROWS * TILE_VECTORS)
_Static_assert(TILE_SUMS <= MAX_SUMS, "the epilogue has room for a tile");

// Any shape of at most TILE_SUMS vectors in all.
typedef struct {
    int rows, vectors;
} TileShape;

typedef struct {
    Vec sums[TILE_SUMS];  // by rows
} Tile;

INLINE i64 tile_shape_index(i64 rows, i64 columns) {
    return (rows - 1) * TILE_VECTORS + (columns - 1) / LANES;
}

INLINE Tile tile_of_zeros(TileShape shape) {
    Tile tile;
    UNROLL for (int i = 0; i < shape.rows * shape.vectors; i++) tile.sums[i] = splat(0);
    return tile;
}

// A tile takes all but one of AVX2's registers. Left to choose, GCC moves and spills the sums in
// any loop that is unrolled.
INLINE Vec add_product(Vec sum, Vec a, Vec b) {
#if IS_DOUBLE && VECTOR_BYTES == 32
    __asm__ volatile("vfmadd231pd %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
#elif IS_FLOAT && VECTOR_BYTES == 32
    __asm__ volatile("vfmadd231ps %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
#else
    sum = mul_add(a, b, sum);
#endif
    return sum;
}

// Adds the outer product of the column a[r][at] and the row of whole vectors at `b`.
INLINE void tile_step(Tile *tile, TileShape shape, const T *const a[], i64 at, const T *b) {
    Vec row[TILE_SUMS];
    UNROLL for (int v = 0; v < shape.vectors; v++) row[v] = load(b + v * LANES);
    UNROLL for (int r = 0; r < shape.rows; r++) {
        Vec factor = splat(a[r][at]), *sums = tile->sums + r * shape.vectors;
        UNROLL for (int v = 0; v < shape.vectors; v++)
            sums[v] = shape.rows > 1 ? add_product(sums[v], factor, row[v])
                                     : mul_add(factor, row[v], sums[v]);  // which can load too
    }
}

// Stores the vector in `column`, with `left` columns to the edge. If it `accumulates`, C holds an
// earlier part of the same sums.
INLINE void store_vector(Vec sums, T *c, i64 offset, i64 column, i64 left, bool accumulates,
                         Epilogue epilogue) {
    if (accumulates) sums += load_upto(c + offset, left, 0);
    store_sums(epilogue_at(epilogue, column, 0), sums, c, offset, left);
}

// Out of line, so that the many shapes of tile share the code for partial vectors.
static __attribute__((noinline, unused)) void store_ragged(const Vec *sums, i64 rows, T *c,
                                                           const i64 *offsets, i64 columns,
                                                           bool accumulates, Epilogue epilogue) {
    for (i64 r = 0; r < rows; r++)
        for (i64 j = 0; j < columns; j += LANES)
            store_vector(*sums++, c, offsets[r] + j, j, columns - j, accumulates, epilogue);
}

// Writes the first `columns` of row r at c[offsets[r]]. They must reach into the last vector.
INLINE void tile_store(Tile *tile, TileShape shape, T *c, const i64 *offsets, i64 columns,
                       bool accumulates, Epilogue epilogue) {
    Vec *sums = tile->sums;
    if (__builtin_expect(columns < shape.vectors * LANES, 0)) {
        Vec spilled[TILE_SUMS];
        i64 listed[TILE_ROWS];
        EACH_SUM(shape.rows, shape.vectors) spilled[i] = sums[i], listed[r] = offsets[r];
        store_ragged(spilled, shape.rows, c, listed, columns, accumulates, epilogue);
        return;
    }
    i64 at[TILE_ROWS];  // a copy, which the stores cannot change
    UNROLL for (int r = 0; r < shape.rows; r++) at[r] = offsets[r];
    if (accumulates) EACH_SUM(shape.rows, shape.vectors) sums[i] += load(c + at[r] + j);
    apply_epilogue(epilogue, sums, shape.rows, shape.vectors, at, LANES);
    EACH_SUM(shape.rows, shape.vectors) store(c + at[r] + j, sums[i]);
}

#endif
