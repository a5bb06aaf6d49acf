// What the loops over time share: the product of a state and its weights, and the threads.
//
// Rows of the batch are independent, so each thread takes some through all the steps and never
// waits for another. A batch too small to cut leaves the team free to share each product instead.
#ifndef DECLOPS_RECURRENT_STEPS_H
#define DECLOPS_RECURRENT_STEPS_H

#include "units.h"
#include "weights.h"

typedef struct {
    Product product;
    const Blocking *blocking;
} SharedProduct;

static void multiply_panels(const SharedProduct *shared, i64 begin, i64 end) {
    Product whole = shared->product;
    i64 column = begin * PANEL, columns = min(end * PANEL, whole.n) - column;
    Product part = product_part(whole, shared->blocking, 0, whole.m, column, columns);
    multiply(&part, shared->blocking);
}

// result = state @ weights, for `rows` rows. The result has no gaps.
static void project(T *result, const T *state, i64 pitch, i64 rows, const T *weights,
                    const i64 *numbers) {
    const Layout *w = (const Layout *)numbers;
    if (!w->k) {
        memset(result, 0, rows * w->n * sizeof(T));
        return;
    }
    Matrix b = weights_of(weights, w, 0, w->n);
    SharedProduct shared = {{rows, w->n, w->k, {state, pitch, 1}, b, result, w->n, {0}},
                            &w->blocking};
    // Few large pieces: each is worth a thread's time, and stays in that thread's cache.
    i64 panels = ceil_div(w->n, PANEL), least = grain_for((rows + 1) * w->k * PANEL / 8);
    PARALLEL_FOR(panels, max(least, ceil_div(panels, declops_team_size())), multiply_panels,
                 &shared);
}

// Every thread reads all the weights at each step, which takes some rows to pay for.
INLINE i64 rows_per_thread(i64 batch, i64 steps, i64 weights) {
    i64 least = max(TILE_ROWS, grain_for(min(steps, 1 << 20) * min(weights, 1 << 20) / 8));
    return batch < 2 * least ? batch : max(least, ceil_div(batch, declops_team_size()));
}

#endif
