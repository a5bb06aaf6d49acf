// What the kernels that factor matrices and solve triangular systems share, small or large.
#ifndef DECLOPS_FACTORS_H
#define DECLOPS_FACTORS_H

#include <declops/kernel.h>
#include <declops/vector_math.h>

// Why a matrix has no Cholesky factor.
enum { NOT_POSITIVE, NOT_SYMMETRIC };

// x is `count` matrices of n by n, and y gets the lower factor of the symmetric part of each.
ARGUMENTS(Cholesky, const T *x; T *y; i64 count; i64 n; Fault *fault);

// y gets both factors of the rows of x in the order of `rows`, less the diagonal of the lower one.
// With a `fault`, a pivot of 0 is reported.
ARGUMENTS(Lu, const T *x; T *y; i64 *rows; i64 count; i64 n; Fault *fault);

// Solves a @ x = b for b of [n, columns], and reads only the triangle of `a` that it should.
// `transposed` says how `a` is stored, and `a_stride` is 0 if all systems have the same.
ARGUMENTS(Triangular, const T *a; const T *b; T *x; i64 count; i64 n; i64 columns; i64 a_stride;
          i64 lower; i64 transposed; i64 unit_diagonal);

// Whether a[i][j] and a[j][i] differ by more than rounding would explain. `bound` is
// sqrt(a[i][i] * a[j][j]), which no element of a positive definite matrix exceeds.
INLINE Mask are_unlike(Vec element, Vec mirrored, Vec bound) {
    return absolute(element - mirrored) > bound * (T)1e-3;
}

INLINE Vec midway(Vec a, Vec b) { return mul_add(b - a, splat(0.5), a); }

// Under a pivot of 0 there are only zeros, and they stay.
INLINE Vec divisor_of(Vec pivot) { return choose(pivot == 0, splat(1), pivot); }

#endif
