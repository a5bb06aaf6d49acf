// Products with a matrix of weights that is read as it is stored: narrow, and never packed whole.
// Generating text takes as long as reading the weights, and a packed copy would double the memory.
#ifndef DECLOPS_WEIGHTS_H
#define DECLOPS_WEIGHTS_H

#include "../../common/stored.h"
#include "../gemm/gemm.h"

// y[m, n] = epilogue(x[m, k] @ w). The lines of w are contiguous, and start `pitch` bytes apart.
// Integers that stand for floats have `scales`, in `scale_format`, for each `block` of a line.
ARGUMENTS(Dense, const T *x; const void *w; const void *scales; T *y; i64 m; i64 n; i64 k;
          i64 format; i64 pitch; i64 scale_format; i64 block; i64 depth; const T *bias;
          const T *residual; const i64 *activation; i64 has_vnni);

// A block is a multiple of this, and so of any vector.
#define MIN_BLOCK 16

#define AHEAD_BYTES 768  // in a line

INLINE bool has_scales(i64 format) { return IS_FLOAT && format >= INT8; }

INLINE const char *line_at(const Dense *in, i64 line) {
    return (const char *)in->w + line * in->pitch;
}

INLINE Vec scale_at(const Dense *in, i64 at) {
    if (in->scale_format == PLAIN) return splat(((const T *)in->scales)[at]);
    typedef u16 Halves __attribute__((vector_size(VECTOR_BYTES)));
    return (Vec)((Bits)((Halves){0} + ((const u16 *)in->scales)[at]) << 16);
}

// Widens `count` weights of each of some lines, from `first` on, which starts a vector. The rows at
// `to` are written in whole vectors.
void TYPED(widen_lines)(T *to, i64 to_pitch, const Dense *in, i64 line, i64 lines, i64 first,
                        i64 count);

// For one row by INT4, with scratch for the row and 128 more. False if it does not suit them.
bool TYPED(multiply_nibbles)(const Dense *in, i64 grain);

// The columns of y from `column` on.
INLINE Product part_of(const Dense *in, i64 row, i64 rows, i64 column, i64 columns) {
    i64 offset = row * in->n + column;
    return (Product){rows, columns, .c = in->y + offset, .c_stride = in->n,
                     .epilogue = epilogue_at(EPILOGUE_OF(in), column, offset)};
}

#endif
