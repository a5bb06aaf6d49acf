// The plain and the gated cell, each run through time. `inputs` is x @ wx + b for all steps, and
// `sums` is room for one step's products.
// Types: floats
#include "steps.h"

// `state` starts as h0 and ends as the final state. `inputs` has no gaps, but may be batch first.
ARGUMENTS(Plain, const T *inputs; const T *wh; const i64 *wh_layout; const i64 *lengths; T *state;
          T *sums; T *h; const i64 *input_strides; const i64 *h_strides; i64 steps; i64 batch;
          i64 units; i64 backward);

static void run_plain(const Plain *args, i64 begin, i64 end) {
    const i64 units = args->units;
    for (i64 step = 0; step < args->steps; step++) {
        i64 t = args->backward ? args->steps - 1 - step : step;
        project(args->sums + begin * units, args->state + begin * units, units, end - begin,
                args->wh, args->wh_layout);
        for (i64 row = begin; row < end; row++) {
            const T *z = args->inputs + t * args->input_strides[0] + row * args->input_strides[1];
            const T *sums = args->sums + row * units;
            T *h = args->h + t * args->h_strides[0] + row * args->h_strides[1];
            T *state = args->state + row * units;
            if (args->lengths && t >= args->lengths[row]) memset(h, 0, units * sizeof(T));
            else FOR_EACH_UNIT(units) {
                Vec next = vtanh(AT(z) + AT(sums));
                PUT(h, next), PUT(state, next);
            }
        }
    }
}

KERNEL(plain_rnn, Plain) {
    i64 grain = rows_per_thread(args->batch, args->steps, args->units * args->units);
    PARALLEL_FOR(args->batch, grain, run_plain, args);
}

// `w_gates` is the reset and update columns of wh. `sums` is [batch, 3 * units].
ARGUMENTS(Gated, const T *inputs; const T *h0; const T *w_gates; const i64 *w_gates_layout;
          const T *w_candidate; const i64 *w_candidate_layout; T *sums; T *h; i64 steps; i64 batch;
          i64 units);

static void run_gated(const Gated *args, i64 begin, i64 end) {
    const i64 units = args->units, rows = end - begin;
    T *gates = args->sums + begin * 3 * units, *candidates = gates + rows * 2 * units;
    const T *previous = args->h0 + begin * units;
    for (i64 t = 0; t < args->steps; t++) {
        const T *inputs = args->inputs + (t * args->batch + begin) * 3 * units;
        T *h = args->h + (t * args->batch + begin) * units;
        project(gates, previous, units, rows, args->w_gates, args->w_gates_layout);
        for (i64 row = 0; row < rows; row++) {
            const T *z = inputs + row * 3 * units;
            T *reset = gates + row * 2 * units;
            FOR_EACH_UNIT(units)
                PUT(reset, vsigmoid(AT(z) + AT(reset)) * AT(previous + row * units));
        }
        project(candidates, gates, 2 * units, rows, args->w_candidate, args->w_candidate_layout);
        for (i64 row = 0; row < rows; row++) {
            const T *z = inputs + row * 3 * units;
            FOR_EACH_UNIT(units) {
                Vec update = vsigmoid(AT(z + units) + AT(gates + (2 * row + 1) * units));
                Vec candidate = vtanh(AT(z + 2 * units) + AT(candidates + row * units));
                Vec kept = AT(previous + row * units);
                PUT(h + row * units, mul_add(update, kept, (1 - update) * candidate));
            }
        }
        previous = h;
    }
}

KERNEL(gru, Gated) {
    i64 grain = rows_per_thread(args->batch, args->steps, 3 * args->units * args->units);
    PARALLEL_FOR(args->batch, grain, run_gated, args);
}
