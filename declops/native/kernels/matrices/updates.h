// Blocks of a matrix that is changed in place, and the product that is subtracted from them.
#ifndef DECLOPS_UPDATES_H
#define DECLOPS_UPDATES_H

#include "gemm/gemm.h"

// The elements of a row are adjacent.
typedef struct {
    T *data;
    i64 stride;
} Block;

INLINE T *at(Block x, i64 row, i64 column) { return x.data + row * x.stride + column; }
INLINE Block block_from(Block x, i64 row, i64 column) {
    return (Block){at(x, row, column), x.stride};
}
INLINE Matrix as_matrix(Block x) { return (Matrix){x.data, x.stride, 1}; }
INLINE Matrix transposed(Matrix x) { return (Matrix){x.data, x.column_stride, x.row_stride}; }

// c -= a @ b, for a [m, k] and b [k, n]. If it is `upper`, any of what lies below the diagonal of c
// may be left out.
typedef struct {
    Block c;
    Matrix a, b;
    i64 m, n, k;
    bool upper;
} Update;

// It shares the work among the threads, and uses their buffers.
void TYPED(subtract_product)(const Update *update);

#endif
