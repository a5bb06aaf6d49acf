// The time loop of one LSTM layer, given x @ W + b for every step.
// Types: floats
#include "activations.h"
#include "sequence.h"

// Arrays have the direction as their first axis, except the list `z` of [steps, batch, 4, cells]
// and `y`, which has strides. `h` and `c` are [directions, slots, batch, ...], and either have a
// slot for every state or two that take turns. `hu` is room for the product with `u`, and `m` for
// the output before its projection by `r`. A clip limits a magnitude, and may be infinite.
ARGUMENTS(Forward, const T *const *z; const T *u; const T *r; const T *peephole;
          const T *first_h; const T *first_c; const i64 *lengths; T *y; T *last_h; T *last_c;
          T *h; T *c; i64 h_slots; i64 c_slots; T *gates; T *hu; T *m; const i64 *sizes;
          const i64 *u_layout; const i64 *r_layout; const i64 *y_strides; f64 cell_clip;
          f64 projection_clip; const f64 *activations);

INLINE i64 state_row(const Moment *now, i64 slots, i64 slot) {
    return row_in(now, slots, slots == 2 ? slot % 2 : slot, 0);
}
INLINE T *h_in(const Moment *now, i64 slot) {
    const Forward *args = now->args;
    return args->h + state_row(now, args->h_slots, slot) * now->size.outputs;
}
INLINE T *c_in(const Moment *now, i64 slot) {
    const Forward *args = now->args;
    return args->c + state_row(now, args->c_slots, slot) * now->size.cells;
}

INLINE T *output_of(const Moment *now, i64 sample) {
    const Forward *args = now->args;
    const i64 *strides = args->y_strides;
    return args->y + now->direction * strides[0] + now->time * strides[1] + sample * strides[2];
}

INLINE const T *z_of(const Moment *now, i64 sample) {
    const T *z = ((const Forward *)now->args)->z[now->direction];
    return z + (now->time * now->size.batch + sample) * GATES * now->size.cells;
}

// z and y are touched once in the whole loop, and so are in no near cache. A step's first sample is
// fetched here, and each fetches the next as it goes: a burst would overflow the queue of misses.
INLINE void prefetch_sample(const Moment *now, i64 sample, i64 begin, i64 end) {
    for (i64 gate = 0; gate < GATES; gate++)
        prefetch_range(z_of(now, sample) + gate * now->size.cells + begin, end - begin);
    if (!((const Forward *)now->args)->r)
        prefetch_range(output_of(now, sample) + begin, end - begin);
}

// Packed, U has its columns in the order [vector of cells, gate, lane], which makes a thread's
// share of all four gates one product. Otherwise the order stays [gate, cell].
INLINE bool is_interleaved(const Forward *args) {
    return ((const Layout *)args->u_layout)->blocking.method == PREPACKED;
}

INLINE i64 hu_width(const Moment *now) { return GATES * round_up(now->size.cells, LANES); }

static void multiply_state(const Moment *now, i64 begin, i64 end) {
    const Forward *args = now->args;
    const i64 k = now->size.outputs, n = hu_width(now);
    const T *h = h_in(now, now->before);
    T *hu = args->hu + row_in(now, 1, 0, 0) * n;
    if (is_interleaved(args)) {
        // Going to and fro by turns, a step starts with the weights that are still in the cache.
        i64 span = round_up(ceil_div(declops_l2_bytes() / 4, GATES * max(k, 1) * sizeof(T)), 32);
        for (i64 done = 0, last = ceil_div(end - begin, span) - 1; done <= last; done++) {
            i64 first = begin + span * (now->time % 2 ? last - done : done);
            i64 columns = GATES * round_up(min(span, end - first), LANES);
            multiply_active(now, hu, h, k, n, args->u, args->u_layout, GATES * first, columns);
        }
        return;
    }
    for (i64 gate = 0; gate < GATES; gate++) {
        i64 column = gate * now->size.cells + begin;
        multiply_active(now, hu, h, k, n, args->u, args->u_layout, column, end - begin);
    }
}

// The rows of one sample at one step. `peephole`, `gates` and `y` may be null.
typedef struct {
    const T *z, *hu, *peephole, *old_c;
    T *c, *m, *gates, *y;
    i64 cells, y_stride, hu_gate_stride, hu_spread;
    T clip;
} Cells;

INLINE Vec gate_input(const Cells *row, int gate, i64 j, i64 left) {
    __builtin_prefetch(row->z + (GATES + gate) * row->cells + j);
    return load_upto(row->z + gate * row->cells + j, left, 0) +
           load_upto(row->hu + gate * row->hu_gate_stride + j * row->hu_spread, left, 0);
}

INLINE Vec open_gate(const Cells *row, const Choice *chosen, int gate, Vec c, i64 j, i64 left) {
    Vec input = gate_input(row, gate, j, left);
    input = add_peephole(input, c, row->peephole, row->cells, gate, j, left);
    return activate(chosen, OF_GATES, input);
}

INLINE void keep_gate(const Cells *row, int gate, Vec value, i64 j, i64 left) {
    if (row->gates) store_upto(row->gates + gate * row->cells + j, left, value);
}

INLINE void update_cells(const Cells *row, const Choice *chosen, i64 j, i64 left) {
    Vec c = load_upto(row->old_c + j, left, 0);
    Vec i = open_gate(row, chosen, INPUT, c, j, left);
    Vec f = open_gate(row, chosen, FORGET, c, j, left);
    Vec g = activate(chosen, OF_CANDIDATE, gate_input(row, CANDIDATE, j, left));
    store_upto(row->c + j, left, clamp(mul_add(f, c, i * g), splat(-row->clip), splat(row->clip)));
    keep_gate(row, INPUT, i, j, left);
    keep_gate(row, FORGET, f, j, left);
    keep_gate(row, CANDIDATE, g, j, left);
}

INLINE void emit_cells(const Cells *row, const Choice *chosen, i64 j, i64 left) {
    Vec c = load_upto(row->c + j, left, 0);
    Vec o = open_gate(row, chosen, OUTPUT, c, j, left);
    Vec m = o * activate(chosen, OF_STATE, c);
    store_upto(row->m + j, left, m);
    if (row->y) {
        __builtin_prefetch(row->y + row->y_stride + j);
        store_upto(row->y + j, left, m);
    }
    keep_gate(row, OUTPUT, o, j, left);
}

// Two loops, since one chain through both exponentials is too long for the processor to overlap.
INLINE void run_cells(Cells row, const Choice *chosen, i64 begin, i64 end) {
    i64 whole = begin + (end - begin) / LANES * LANES;
    for (i64 j = begin; j < whole; j += LANES) update_cells(&row, chosen, j, LANES);
    if (whole < end) update_cells(&row, chosen, whole, end - whole);
    for (i64 j = begin; j < whole; j += LANES) emit_cells(&row, chosen, j, LANES);
    if (whole < end) emit_cells(&row, chosen, whole, end - whole);
}

static void run_usual_cells(Cells row, i64 begin, i64 end) { run_cells(row, NULL, begin, end); }

// Beyond its length a sample keeps its state. `old_m` is null if there is a projection.
static void hold_cells(Cells row, const T *old_m, i64 begin, i64 count) {
    copy_or_clear(row.c + begin, row.old_c + begin, count);
    copy_or_clear(row.m + begin, old_m ? old_m + begin : NULL, count);
    if (row.y) copy_or_clear(row.y + begin, NULL, count);
    for (i64 gate = 0; row.gates && gate < GATES; gate++)
        copy_or_clear(row.gates + gate * row.cells + begin, NULL, count);
}

static void step_cells(const Moment *now, i64 begin, i64 end) {
    const Forward *args = now->args;
    const i64 cells = now->size.cells;
    const T *old_h = h_in(now, now->before);
    // Other cores wrote most of h. With few samples, waiting for it would be much of a step.
    prefetch_range(old_h + now->first * now->size.outputs, now->size.outputs);
    prefetch_sample(now, now->first, begin, end);
    multiply_state(now, begin, end);
    T *m = args->r ? args->m + row_in(now, 1, 0, 0) * cells : h_in(now, now->after);
    for (i64 n = now->first; n < now->last; n++) {
        Cells row = {
            .z = z_of(now, n),
            .hu = args->hu + row_in(now, 1, 0, n) * hu_width(now),
            .peephole = args->peephole ? args->peephole + now->direction * 3 * cells : NULL,
            .old_c = c_in(now, now->before) + n * cells,
            .c = c_in(now, now->after) + n * cells,
            .m = m + n * cells,
            .gates = args->gates ? args->gates + row_now(now, n) * GATES * cells : NULL,
            .y = args->r ? NULL : output_of(now, n),
            .cells = cells,
            .y_stride = args->y_strides[2],
            .hu_gate_stride = is_interleaved(args) ? LANES : cells,
            .hu_spread = is_interleaved(args) ? GATES : 1,
            .clip = (T)args->cell_clip,
        };
        if (!is_active(now, n))
            hold_cells(row, args->r ? NULL : old_h + n * cells, begin, end - begin);
        else if (args->activations) run_cells(row, (const Choice *)args->activations, begin, end);
        else run_usual_cells(row, begin, end);
    }
}

INLINE void clip_row(T *x, i64 count, T clip) {
    for (i64 j = 0, left = count; clip < HIGHEST && left > 0; j += LANES, left -= LANES)
        store_upto(x + j, left, clamp(load_upto(x + j, left, 0), splat(-clip), splat(clip)));
}

static void project(const Moment *now, i64 begin, i64 end) {
    const Forward *args = now->args;
    const i64 cells = now->size.cells, outputs = now->size.outputs, count = end - begin;
    const T *m = args->m + row_in(now, 1, 0, 0) * cells;
    const T *old_h = h_in(now, now->before);
    T *h = h_in(now, now->after);
    multiply_active(now, h, m, cells, outputs, args->r, args->r_layout, begin, count);
    for (i64 n = now->first, at = n * outputs + begin; n < now->last; n++, at += outputs) {
        if (is_active(now, n)) clip_row(h + at, count, (T)args->projection_clip);
        else copy_or_clear(h + at, old_h + at, count);
        copy_or_clear(output_of(now, n) + begin, is_active(now, n) ? h + at : NULL, count);
    }
}

static void take_steps(Moment *now) {
    for (i64 step = 0; step < now->size.steps; step++) {
        go_to_step(now, step);
        share_columns(now, step_cells, now->size.cells, PER_LINE);
        if (((const Forward *)now->args)->r) share_columns(now, project, now->size.outputs, PANEL);
    }
}

static void run_forward(Moment *now) {
    const Forward *args = now->args;
    const i64 steps = now->size.steps, cells = now->size.cells, outputs = now->size.outputs;
    const i64 start = is_reversed(now) ? steps : 0;
    read_state(now, h_in(now, start), args->first_h, outputs);
    read_state(now, c_in(now, start), args->first_c, cells);
    run_as_team(now, take_steps);
    write_state(now, args->last_h, h_in(now, steps - start), outputs);
    write_state(now, args->last_c, c_in(now, steps - start), cells);
}

KERNEL(lstm_forward, Forward) { run_sequences(args, args->sizes, args->lengths, run_forward); }

// Packs `u`, [directions, k, 4 * cells] with any strides, interleaved and in blocks of `depth`.
ARGUMENTS(Interleave, const T *u; T *packed; i64 directions; i64 k; i64 cells; const i64 *strides;
          i64 depth);

// Rows are taken a few at a time, so that they are read in long runs.
#define ROWS_AT_ONCE 16

static void interleave_block(T *block, Matrix u, i64 depth, i64 cells, i64 begin, i64 end) {
    for (i64 k = 0; k < depth; k += ROWS_AT_ONCE)
        for (i64 gate = 0; gate < GATES; gate++)
            for (i64 j = begin; j < end; j += LANES) {
                i64 column = GATES * j + gate * LANES;
                T *to = block + column / PANEL * PANEL * depth + k * PANEL + column % PANEL;
                TYPED(pack_panels)(to, 0, matrix_from(u, k, gate * cells + j),
                                   min(ROWS_AT_ONCE, depth - k), min(LANES, end - j));
            }
}

static void interleave_cells(const Interleave *args, i64 begin, i64 end) {
    i64 width = GATES * round_up(args->cells, LANES);
    for (i64 d = 0; d < args->directions; d++) {
        Matrix u = {args->u + d * args->strides[0], args->strides[1], args->strides[2]};
        for (i64 k = 0; k < args->k; k += args->depth)
            interleave_block(args->packed + (d * args->k + k) * width, matrix_from(u, k, 0),
                             min(args->depth, args->k - k), args->cells, begin, end);
    }
}

KERNEL(lstm_interleave, Interleave) {
    i64 share = max(ceil_div(args->cells, declops_team_size()), grain_for(GATES * args->k));
    PARALLEL_FOR(args->cells, round_up(share, PER_LINE), interleave_cells, args);
}
