// The register tile under every matrix product, as inline pieces that a kernel puts together:
//
//     Tile tile = tile_of_zeros(shape);
//     for (each k) tile_step(&tile, shape, a, k * a_step, b + k * PANEL);
//     tile_store(&tile, shape, c, c_stride, columns, epilogue);
//
// `shape` must be a constant where these are inlined, or the sums will not stay in registers.
// EACH_TILE_SHAPE instantiates a function for every smaller shape, which is how edges are done.
#ifndef DECLOPS_GEMM_TILE_H
#define DECLOPS_GEMM_TILE_H

#include <declops/kernel.h>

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

// What happens to the sums on their way to C, in this order. All zeros is a plain store.
typedef struct {
    bool accumulates;   // add what C holds, from an earlier part of the same sum
    const T *bias;      // add one value to each column
    const T *residual;  // add a matrix that has C's row stride
    bool clamps;        // to [low, high]; NaN stays
    T low, high;
} Epilogue;

// The epilogue for the part of C that starts `column` columns, and `offset` elements, further on.
INLINE Epilogue epilogue_at(Epilogue epilogue, i64 column, i64 offset) {
    if (epilogue.bias) epilogue.bias += column;
    if (epilogue.residual) epilogue.residual += offset;
    return epilogue;
}

// Finishes the vector that goes to c[offset], in `column`, with `left` columns to the edge.
INLINE void finish_vector(Vec sum, T *c, i64 offset, i64 column, i64 left, const Epilogue *end) {
    if (end->accumulates) sum += load_upto(c + offset, left, 0);
    if (end->bias) sum += load_upto(end->bias + column, left, 0);
    if (end->residual) sum += load_upto(end->residual + offset, left, 0);
    if (end->clamps) sum = clamp(sum, splat(end->low), splat(end->high));
    store_upto(c + offset, left, sum);
}

// Out of line, so that the many shapes of tile share the code for partial vectors.
static __attribute__((noinline, unused)) void
store_ragged(const Vec *sums, i64 rows, T *c, i64 c_stride, i64 columns, const Epilogue *epilogue) {
    const Epilogue end = *epilogue;
    for (i64 r = 0; r < rows; r++)
        for (i64 j = 0; j < columns; j += LANES)
            finish_vector(*sums++, c, r * c_stride + j, j, columns - j, &end);
}

#define EACH_SUM(shape)                                                                          \
    UNROLL for (int r = 0; r < shape.rows; r++)                                                  \
        UNROLL for (int j = 0; j < shape.vectors * LANES; j += LANES)
#define SUM_AT(tile, shape) tile->sums[r * shape.vectors + j / LANES]

// Writes the first `columns` of each row, which must reach into the shape's last vector.
INLINE void tile_store(Tile *tile, TileShape shape, T *c, i64 c_stride, i64 columns, Epilogue end) {
    if (__builtin_expect(columns < shape.vectors * LANES, 0)) {
        Tile spilled;
        Epilogue copy = end;
        EACH_SUM(shape) SUM_AT((&spilled), shape) = SUM_AT(tile, shape);
        store_ragged(spilled.sums, shape.rows, c, c_stride, columns, &copy);
        return;
    }
    if (end.accumulates) EACH_SUM(shape) SUM_AT(tile, shape) += load(c + r * c_stride + j);
    if (end.bias) EACH_SUM(shape) SUM_AT(tile, shape) += load(end.bias + j);
    if (end.residual) EACH_SUM(shape) SUM_AT(tile, shape) += load(end.residual + r * c_stride + j);
    if (end.clamps) {
        EACH_SUM(shape) SUM_AT(tile, shape) = at_least(SUM_AT(tile, shape), splat(end.low));
        EACH_SUM(shape) SUM_AT(tile, shape) = at_most(SUM_AT(tile, shape), splat(end.high));
    }
    EACH_SUM(shape) store(c + r * c_stride + j, SUM_AT(tile, shape));
}

#endif
