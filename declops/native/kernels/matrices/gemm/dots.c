// The product as dot products, with the vectors along k. It suits a few rows of A against many
// columns of B, or the reverse, when both are contiguous: nothing needs packing or transposing.
// Types: floats i32 u32 u64
#include "gemm.h"

// A tile takes this many lines of the operand that has few, and of the one that has many.
#define FEW 3
#define MANY 4

// The rows of A or the columns of B.
typedef struct {
    const T *data;
    i64 count, stride, c_stride;
} Lines;

INLINE void add_products(int few, Vec sums[FEW][MANY], const T *const x[FEW],
                         const T *const y[MANY], i64 k, i64 left) {
    Vec factors[FEW];
    UNROLL for (int i = 0; i < few; i++) factors[i] = load_upto(x[i] + k, left, 0);
    UNROLL for (int j = 0; j < MANY; j++) {
        Vec other = load_upto(y[j] + k, left, 0);
        UNROLL for (int i = 0; i < few; i++) sums[i][j] = mul_add(factors[i], other, sums[i][j]);
    }
}

// `few` lines of x against the next MANY of y. Spare lines of y repeat the last.
INLINE void dot_tile(int few, Lines x, Lines y, i64 depth, T *c, bool accumulates) {
    const T *from_x[FEW], *from_y[MANY];
    Vec sums[FEW][MANY] = {0};
    UNROLL for (int i = 0; i < few; i++) from_x[i] = x.data + i * x.stride;
    UNROLL for (int j = 0; j < MANY; j++) from_y[j] = y.data + min(j, y.count - 1) * y.stride;
    i64 k = 0;
    for (; k + LANES <= depth; k += LANES) add_products(few, sums, from_x, from_y, k, LANES);
    if (k < depth) add_products(few, sums, from_x, from_y, k, depth - k);
    UNROLL for (int j = 0; j < MANY; j++) {
        if (j >= y.count) break;
        UNROLL for (int i = 0; i < few; i++) {
            T *to = c + i * x.c_stride + j * y.c_stride, sum = lane_sum(sums[i][j])[0];
            *to = accumulates ? *to + sum : sum;
        }
    }
}

INLINE Lines lines_from(Lines lines, i64 first) {
    lines.data += first * lines.stride;
    lines.count -= first;
    return lines;
}

static void dot_block(Lines x, Lines y, i64 depth, T *c, bool accumulates) {
    for (i64 j = 0; j < y.count; j += MANY)
        for (i64 i = 0, few; i < x.count; i += few) {
            Lines rest = lines_from(x, i), next = lines_from(y, j);
            T *to = c + i * x.c_stride + j * y.c_stride;
            few = rest.count == FEW + 1 ? 2 : min(FEW, rest.count);
            if (few == 1) dot_tile(1, rest, next, depth, to, accumulates);
            else if (few == 2) dot_tile(2, rest, next, depth, to, accumulates);
            else dot_tile(FEW, rest, next, depth, to, accumulates);
        }
}

static void long_dot_block(Lines x, Lines y, i64 depth, T *c, bool accumulates) {
    for (i64 i = 0; i < x.count; i++)
        for (i64 j = 0; j < y.count; j++) {
            T *to = c + i * x.c_stride + j * y.c_stride;
            T sum = long_dot(x.data + i * x.stride, y.data + j * y.stride, depth);
            *to = accumulates ? *to + sum : sum;
        }
}

void TYPED(multiply_by_dots)(const Product *p, const Blocking *blocking) {
    for (i64 k = 0; k < p->k; k += blocking->depth) {
        i64 depth = min(blocking->depth, p->k - k);
        Lines rows = {p->a.data + k, p->m, p->a.row_stride, p->c_stride};
        Lines columns = {p->b.data + k, p->n, p->b.column_stride, 1};
        bool accumulates = k > 0;
        if (blocking->method == LONG_DOTS) long_dot_block(rows, columns, depth, p->c, accumulates);
        else if (p->m <= p->n) dot_block(rows, columns, depth, p->c, accumulates);
        else dot_block(columns, rows, depth, p->c, accumulates);
    }
    apply_epilogue_in_place(p);
}
