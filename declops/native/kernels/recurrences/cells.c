// The plain, the gated and the long short-term cell, each run through time. `inputs` is x @ wx + b
// for all steps, and `sums` is room for one step's products.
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

// h has `outputs` columns. `peepholes` and `wp` may be null, and a clip may be infinite. `sums` is
// [batch, 4 * units].
ARGUMENTS(Lstm, const T *inputs; const T *h0; const T *c0; const T *wh; const i64 *wh_layout;
          const T *peepholes; const T *wp; const i64 *wp_layout; T *sums; T *h; T *c; i64 steps;
          i64 batch; i64 units; i64 outputs; f64 cell_clip; f64 projection_clip; f64 forget_bias);

// `h` may be `sums`, whose first block has been read by the time it is written.
INLINE void lstm_row(const Lstm *args, const T *z, const T *sums, const T *c_prev, T *c, T *h) {
    const i64 units = args->units;
    const T *peepholes = args->peepholes;
    const Vec clip = splat((T)args->cell_clip), forget_bias = splat((T)args->forget_bias);
    FOR_EACH_UNIT(units) {
        Vec input = AT(z) + AT(sums), forget = AT(z + units) + AT(sums + units), cell = AT(c_prev);
        if (peepholes) {
            input = mul_add(AT(peepholes), cell, input);
            forget = mul_add(AT(peepholes + units), cell, forget);
        }
        Vec written = vsigmoid(input) * vtanh(AT(z + 2 * units) + AT(sums + 2 * units));
        PUT(c, clamp(mul_add(vsigmoid(forget + forget_bias), cell, written), -clip, clip));
    }
    // A loop of its own keeps the chains of dependent operations short enough to overlap.
    FOR_EACH_UNIT(units) {
        Vec output = AT(z + 3 * units) + AT(sums + 3 * units), cell = AT(c);
        if (peepholes) output = mul_add(AT(peepholes + 2 * units), cell, output);
        PUT(h, vsigmoid(output) * vtanh(cell));
    }
}

static void run_lstm(const Lstm *args, i64 begin, i64 end) {
    const i64 units = args->units, outputs = args->outputs, rows = end - begin;
    const Vec clip = splat((T)args->projection_clip);
    const T *h_prev = args->h0 + begin * outputs, *c_prev = args->c0 + begin * units;
    T *sums = args->sums + begin * 4 * units;
    for (i64 t = 0; t < args->steps; t++) {
        i64 first = t * args->batch + begin;
        T *h = args->h + first * outputs, *c = args->c + first * units;
        project(sums, h_prev, outputs, rows, args->wh, args->wh_layout);
        for (i64 row = 0; row < rows; row++) {
            T *own = sums + row * 4 * units;
            lstm_row(args, args->inputs + (first + row) * 4 * units, own, c_prev + row * units,
                     c + row * units, args->wp ? own : h + row * units);
        }
        if (args->wp) {
            project(h, sums, 4 * units, rows, args->wp, args->wp_layout);
            FOR_EACH_UNIT(rows * outputs) PUT(h, clamp(AT(h), -clip, clip));
        }
        h_prev = h, c_prev = c;
    }
}

KERNEL(peephole_lstm, Lstm) {
    i64 grain = rows_per_thread(args->batch, args->steps, 4 * args->units * args->outputs);
    PARALLEL_FOR(args->batch, grain, run_lstm, args);
}
