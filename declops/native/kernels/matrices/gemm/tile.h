// The register tile under every matrix product, as inline pieces that a kernel puts together:
//
//     Tile tile = tile_of_zeros(shape);
//     for (each k) tile_step(&tile, shape, a, k * a_step, b + k * PANEL);
//     tile_store(&tile, shape, c, offsets, columns, accumulates, &epilogue);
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

// Any shape of at most TILE_SUMS vectors in all.
typedef struct {
    int rows, vectors;
    bool holds_quads;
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

// Integers are multiplied as unsigned. An i32 is instead two i16, and so two terms of the sum.
#define HOLDS_PAIRS (IS_SIGNED && !IS_FLOAT)

INLINE Vec add_product(Vec sums, Vec a, Vec b) {
#if HOLDS_PAIRS && defined(X86_PREFIX)
    typedef long long Words __attribute__((vector_size(VECTOR_BYTES)));
    return sums + (Vec)PASTE(X86_PREFIX, madd_epi16)((Words)a, (Words)b);
#elif HOLDS_PAIRS
    Vec first = (Vec)((Bits)a << 16) >> 16, other = (Vec)((Bits)b << 16) >> 16;
    return sums + first * other + (a >> 16) * (b >> 16);
#else
    return mul_add(a, b, sums);
#endif
}

// With VNNI an i32 may instead hold a quad of bytes, which are unsigned in A and signed in B. The
// planner asks the processor, so the compiler is not told of it.
#if VECTOR_BYTES == 64 || defined(DECLOPS_AVX_VNNI)
#define MAY_USE_VNNI 1
INLINE Mask add_quads(Mask sums, Mask a, Mask b) {
#if VECTOR_BYTES == 64
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
#else
    __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(a), "x"(b));
#endif
    return sums;
}
#else
#define MAY_USE_VNNI 0
#endif
#define MAY_HOLD_QUADS (HOLDS_PAIRS && MAY_USE_VNNI)

// `add_product` in AVX2's assembly, with the factor in %2.
#if HOLDS_PAIRS
#define ADD_PRODUCT(sums, b) "vpmaddwd " b ", %2, %%ymm12; vpaddd %%ymm12, " sums ", " sums ";"
#define SPARE_REGISTER "ymm12"
#elif IS_DOUBLE
#define ADD_PRODUCT(sums, b) "vfmadd231pd " b ", %2, " sums ";"
#define SPARE_REGISTER
#else
#define ADD_PRODUCT(sums, b) "vfmadd231ps " b ", %2, " sums ";"
#define SPARE_REGISTER
#endif

// sums[v] += factor * row[v], for each vector in a row of a tile.
INLINE void add_to_row(Vec *sums, TileShape shape, Vec factor, const Vec *row) {
#if MAY_HOLD_QUADS
    if (shape.holds_quads) {
        UNROLL for (int v = 0; v < shape.vectors; v++) sums[v] = add_quads(sums[v], factor, row[v]);
        return;
    }
#endif
#if IS_SIGNED && VECTOR_BYTES == 32
    // A tall tile takes nearly all of AVX2's registers. Unless the other three are pinned, GCC
    // moves and spills the sums in any loop that is unrolled.
    if (shape.rows > TILE_ROWS / 2 && shape.vectors == 2) {
        register Vec b0 __asm__("ymm13") = row[0], b1 __asm__("ymm14") = row[1];
        register Vec a __asm__("ymm15") = factor;
        __asm__ volatile(ADD_PRODUCT("%0", "%3") ADD_PRODUCT("%1", "%4")
                         : "+x"(sums[0]), "+x"(sums[1])
                         : "x"(a), "x"(b0), "x"(b1)
                         : SPARE_REGISTER);
        return;
    }
#endif
    UNROLL for (int v = 0; v < shape.vectors; v++) sums[v] = add_product(sums[v], factor, row[v]);
}

// Adds the outer product of the column a[r][at] and the row of whole vectors at `b`.
INLINE void tile_step(Tile *tile, TileShape shape, const T *const a[], i64 at, const T *b) {
    Vec row[TILE_SUMS];
    UNROLL for (int v = 0; v < shape.vectors; v++) row[v] = load(b + v * LANES);
    UNROLL for (int r = 0; r < shape.rows; r++)
        add_to_row(tile->sums + r * shape.vectors, shape, splat(a[r][at]), row);
}

// Out of line, so that the many shapes of tile share the code for partial vectors.
static __attribute__((noinline, unused)) void
store_spilled(const Vec *sums, i64 rows, T *c, const i64 *offsets, i64 columns, bool accumulates,
              const Epilogue *epilogue) {
    const i64 vectors = ceil_div(columns, LANES);
    const Epilogue whole = *epilogue;
    for (i64 v = 0, j = 0; v < vectors; v++, j += LANES)
        for (i64 r = 0; r < rows; r++) {
            Vec sum = sums[r * vectors + v];
            if (accumulates) sum += load_upto(c + offsets[r] + j, columns - j, 0);
            store_sums(epilogue_at(whole, j, j), sum, c + j, offsets[r], columns - j);
        }
}

INLINE void store_from_registers(Vec *sums, TileShape shape, T *c, const i64 *offsets, i64 last,
                                 bool accumulates, const Epilogue *epilogue) {
    const int rows = shape.rows, vectors = shape.vectors;
    if (accumulates)
        EACH_SUM(rows, vectors)
            sums[i] += load_upto(c + offsets[r] + j, lanes_at(j, vectors, last), 0);
    apply_in_registers(*epilogue, sums, rows, vectors, offsets, last);
    __asm__("" : "+r"(c));  // or GCC would keep every address from above, on the stack
    EACH_SUM(rows, vectors) store_upto(c + offsets[r] + j, lanes_at(j, vectors, last), sums[i]);
}

// Writes the first `columns` of row r at c[offsets[r]]; they must reach into the last vector. If it
// `accumulates`, C holds an earlier part of the same sums. A formula is left to the caller.
INLINE void tile_store(Tile *tile, TileShape shape, T *c, const i64 *offsets, i64 columns,
                       bool accumulates, const Epilogue *epilogue) {
    Vec *sums = tile->sums;
    const i64 last = columns - (shape.vectors - 1) * LANES;
    if (__builtin_expect(last >= LANES, 1)) {
        store_from_registers(sums, shape, c, offsets, LANES, accumulates, epilogue);
    } else if (IS_FLOAT && VECTOR_BYTES == 64) {  // which has masks
        store_from_registers(sums, shape, c, offsets, last, accumulates, epilogue);
    } else {
        Vec spilled[TILE_SUMS];
        i64 listed[TILE_ROWS];
        EACH_SUM(shape.rows, shape.vectors) spilled[i] = sums[i], listed[r] = offsets[r];
        Epilogue copy = *epilogue;
        store_spilled(spilled, shape.rows, c, listed, columns, accumulates, &copy);
    }
}

#endif
