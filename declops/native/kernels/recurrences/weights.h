// The weights that multiply a recurrent op's state at every step.
#ifndef DECLOPS_RECURRENCES_WEIGHTS_H
#define DECLOPS_RECURRENCES_WEIGHTS_H

#include "../matrices/gemm/gemm.h"

// Of a matrix [k, n] for each direction, and how to multiply by it. `step_weights` in _weights.py
// passes it as a list of numbers.
typedef struct {
    i64 k, n, direction_stride, row_stride, column_stride;
    Blocking blocking;
} Layout;

// `columns` are those of the product, which may be more than n if the weights are packed.
INLINE Matrix weights_of(const T *weights, const Layout *layout, i64 direction, i64 columns) {
    weights += direction * layout->direction_stride;
    if (layout->blocking.method == PREPACKED) return prepacked(weights, columns);
    return (Matrix){weights, layout->row_stride, layout->column_stride};
}

#endif
