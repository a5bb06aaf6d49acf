// The time loop of one LSTM layer's gradient. It leaves dz, the gradient of the gates' inputs, for
// every step; those of the weights and of x are then large products.
// Types: floats
#include "activations.h"
#include "sequence.h"

// `gates` and `c` are the forward pass's, and `u` and `r` are transposed. Arrays have the direction
// as their first axis, except the list `dy`, which has strides. `dh` is room for two states that
// take turns. With a projection, each step leaves its operand in `m` and its result's gradient in
// `e`, and `dm` is room for one step's gradient of `m`.
ARGUMENTS(Backward, const T *gates; const T *c; const T *u; const T *r; const T *peephole;
          const T *const *dy; const T *last_dh; const T *last_dc; const i64 *lengths; T *dz;
          T *first_dh; T *dc; T *dh; T *m; T *e; T *dm; const i64 *sizes; const i64 *u_layout;
          const i64 *r_layout; const i64 *dy_strides; f64 cell_clip;
          const f64 *activations);

INLINE T *dh_in(const Moment *now, i64 slot) {
    return ((const Backward *)now->args)->dh + row_in(now, 2, slot % 2, 0) * now->size.outputs;
}

// The gradient of h from both of its uses: as an output, and as the next step's state.
static void total_gradient(const Moment *now, i64 sample, T *e, i64 begin, i64 end) {
    const Backward *args = now->args;
    const i64 *strides = args->dy_strides;
    const T *dy = args->dy[now->direction] + now->time * strides[0] + sample * strides[1];
    const T *dh = dh_in(now, now->after) + sample * now->size.outputs;
    for (i64 j = begin; j < end; j++) e[j] = dy[j] + dh[j];
}

// The rows of one sample at one step. `peephole` and `m` may be null.
typedef struct {
    const T *gates, *old_c, *c, *peephole, *dm;
    T *dz, *dc, *m;
    i64 cells;
    T clip;
} Cells;

INLINE void differentiate_cells(const Cells *row, const Choice *chosen, i64 j, i64 left) {
    Vec gate[GATES], dz[GATES];
    UNROLL for (int k = 0; k < GATES; k++)
        gate[k] = load_upto(row->gates + k * row->cells + j, left, 0);
    Vec i = gate[INPUT], f = gate[FORGET], g = gate[CANDIDATE], o = gate[OUTPUT];
    Vec c = load_upto(row->c + j, left, 0), dm = load_upto(row->dm + j, left, 0);
    Vec squashed = activate(chosen, OF_STATE, c);
    dz[OUTPUT] = times_slope(chosen, OF_GATES, o, dm * squashed);
    Vec dc = times_slope(chosen, OF_STATE, squashed, dm * o) + load_upto(row->dc + j, left, 0);
    dc = add_peephole(dc, dz[OUTPUT], row->peephole, row->cells, OUTPUT, j, left);
    if (row->clip < HIGHEST) dc = zero_unless(absolute(c) != row->clip, dc);
    dz[INPUT] = times_slope(chosen, OF_GATES, i, dc * g);
    dz[FORGET] = times_slope(chosen, OF_GATES, f, dc * load_upto(row->old_c + j, left, 0));
    dz[CANDIDATE] = times_slope(chosen, OF_CANDIDATE, g, dc * i);
    dc = add_peephole(dc * f, dz[INPUT], row->peephole, row->cells, INPUT, j, left);
    dc = add_peephole(dc, dz[FORGET], row->peephole, row->cells, FORGET, j, left);
    store_upto(row->dc + j, left, dc);
    UNROLL for (int k = 0; k < GATES; k++) store_upto(row->dz + k * row->cells + j, left, dz[k]);
    if (row->m) store_upto(row->m + j, left, o * squashed);
}

static void step_cells(const Moment *now, i64 begin, i64 end) {
    const Backward *args = now->args;
    const i64 cells = now->size.cells, outputs = now->size.outputs, slots = now->size.steps + 1;
    T *dm = args->dm + row_in(now, 1, 0, 0) * cells;
    if (args->r)
        multiply_active(now, dm, args->e + row_now(now, 0) * outputs, outputs, cells, args->r,
                        args->r_layout, begin, end - begin);
    for (i64 n = now->first; n < now->last; n++) {
        Cells row = {
            .gates = args->gates + row_now(now, n) * GATES * cells,
            .old_c = args->c + row_in(now, slots, now->before, n) * cells,
            .c = args->c + row_in(now, slots, now->after, n) * cells,
            .peephole = args->peephole ? args->peephole + now->direction * 3 * cells : NULL,
            .dm = dm + n * cells,
            .dz = args->dz + row_now(now, n) * GATES * cells,
            .dc = args->dc + row_in(now, 1, 0, n) * cells,
            .m = args->r ? args->m + row_now(now, n) * cells : NULL,
            .cells = cells,
            .clip = (T)args->cell_clip,
        };
        if (is_active(now, n)) {
            if (!args->r) total_gradient(now, n, dm + n * cells, begin, end);
            const Choice *chosen = (const Choice *)args->activations;
            for (i64 j = begin; j < end; j += LANES)
                if (chosen) differentiate_cells(&row, chosen, j, end - j);
                else differentiate_cells(&row, NULL, j, end - j);
            continue;
        }
        for (i64 gate = 0; gate < GATES; gate++)
            copy_or_clear(row.dz + gate * cells + begin, NULL, end - begin);
        if (row.m) copy_or_clear(row.m + begin, NULL, end - begin);
    }
}

static void step_state(const Moment *now, i64 begin, i64 end) {
    const Backward *args = now->args;
    const i64 k = GATES * now->size.cells, outputs = now->size.outputs;
    T *dh = dh_in(now, now->before);
    multiply_active(now, dh, args->dz + row_now(now, 0) * k, k, outputs, args->u, args->u_layout,
                    begin, end - begin);
    for (i64 n = now->first, at = n * outputs + begin; n < now->last; n++, at += outputs)
        if (!is_active(now, n)) copy_or_clear(dh + at, dh_in(now, now->after) + at, end - begin);
}

static void step_projection(const Moment *now, i64 begin, i64 end) {
    for (i64 n = now->first; n < now->last; n++) {
        T *e = ((const Backward *)now->args)->e + row_now(now, n) * now->size.outputs;
        if (is_active(now, n)) total_gradient(now, n, e, begin, end);
        else copy_or_clear(e + begin, NULL, end - begin);
    }
}

static void retrace_steps(Moment *now) {
    const Backward *args = now->args;
    for (i64 step = now->size.steps - 1; step >= 0; step--) {
        go_to_step(now, step);
        if (args->r) share_columns(now, step_projection, now->size.outputs, PANEL);
        share_columns(now, step_cells, now->size.cells, PANEL);
        share_columns(now, step_state, now->size.outputs, PANEL);
    }
}

static void run_backward(Moment *now) {
    const Backward *args = now->args;
    const i64 steps = now->size.steps, cells = now->size.cells, outputs = now->size.outputs;
    const i64 start = is_reversed(now) ? steps : 0;
    read_state(now, dh_in(now, steps - start), args->last_dh, outputs);
    read_state(now, args->dc + row_in(now, 1, 0, 0) * cells, args->last_dc, cells);
    run_as_team(now, retrace_steps);
    write_state(now, args->first_dh, dh_in(now, start), outputs);
}

KERNEL(lstm_backward, Backward) {
    run_sequences(args, args->sizes, args->lengths, run_backward);
}

// Copies [steps, batch, width], with zeros beyond each sample's length, where there may be NaN.
ARGUMENTS(Trim, const T *x; const i64 *lengths; T *y; i64 steps; i64 batch; i64 width);

static void trim_rows(const Trim *args, i64 begin, i64 end) {
    for (i64 row = begin, at = row * args->width; row < end; row++, at += args->width) {
        bool is_within = row / args->batch < args->lengths[row % args->batch];
        copy_or_clear(args->y + at, is_within ? args->x + at : NULL, args->width);
    }
}

KERNEL(lstm_trim, Trim) {
    PARALLEL_FOR(args->steps * args->batch, grain_for(args->width + 16), trim_rows, args);
}
