// Connectionist temporal classification, by the forward and backward recursions over the states of
// a sample: its labels, with a blank before, between and after them.
//
// They work on logarithms. Each step's largest is subtracted, so that precision does not fall as
// the sequence grows.
// Types: floats
#include <declops/kernel.h>
#include <declops/vector_math.h>

// x is [batch, steps, classes] and `labels` [batch, width]. With `grad` [batch], y is the gradient
// of x, and otherwise the losses. The scratch has rows of `2 * width + SPARE` elements: 6, and with
// `grad` also one for each step.
ARGUMENTS(Ctc, const T *x; const i64 *labels; const i64 *label_lengths; const i64 *lengths;
          const T *grad; T *y; i64 batch; i64 steps; i64 classes; i64 width; i64 blank;
          Fault *fault);

// Each row of states has a vector of -inf before it, and at least one after it.
#define SPARE (3 * LANES)
EXPORT(ctc, SPARE);

typedef struct {
    const i64 *labels;
    i64 states, pitch, blank;
    T *skips;      // 0 where a path may come from two states back, over a blank; else -inf
    T *emissions;  // room for one step's
} Lattice;

INLINE i64 class_of(const Lattice *in, i64 state) {
    return state % 2 ? in->labels[state / 2] : in->blank;
}

INLINE Vec log_sum_exp(Vec a, Vec b, Vec c) {
    Vec high = maximum(a, b), low = minimum(a, b), peak = maximum(high, c);
    Vec base = choose(peak == LOWEST, splat(0), peak);
    return peak + vlog1p(exp_of_negative(low - base) + exp_of_negative(minimum(high, c) - base));
}

// All the ways into each state, from the step before if `back` is 1, or from that after if it is
// -1.
INLINE void arrive(const Lattice *in, T *to, const T *from, i64 back) {
    const T *skips = in->skips + (back < 0 ? 2 : 0);
    for (i64 s = 0; s < in->states; s += LANES) {
        Vec skipping = load(from + s - 2 * back) + load(skips + s);
        store(to + s, log_sum_exp(load(from + s), load(from + s - back), skipping));
    }
}

// to = a + b, less its largest element, which is returned.
INLINE T add_rows(const Lattice *in, T *to, const T *a, const T *b) {
    Vec peak = splat(LOWEST);
    for (i64 s = 0; s < in->states; s += LANES) peak = maximum(peak, load(a + s) + load(b + s));
    peak = lane_maximum(peak);
    Vec base = choose(peak == LOWEST, splat(0), peak);
    for (i64 s = 0; s < in->states; s += LANES) store(to + s, load(a + s) + load(b + s) - base);
    return peak[0];
}

static T emit(const Lattice *in, T *row, const T *x) {
    for (i64 s = 0; s < in->states; s++) in->emissions[s] = x[class_of(in, s)];
    return add_rows(in, row, row, in->emissions);
}

static void clear(const Lattice *in, T *row) {
    for (i64 s = -LANES; s < in->pitch - LANES; s++) row[s] = LOWEST;
}

// Row 0 is the start, before any step. Rows are kept if `slots` allows it, and else take turns.
static f64 run_forward(const Lattice *in, const T *x, i64 steps, i64 classes, T *rows, i64 slots) {
    for (i64 k = 0; k < min(slots, steps + 1); k++) clear(in, rows + k * in->pitch);
    T *row = rows;
    f64 total = row[0] = 0;
    for (i64 t = 0; t < steps; t++) {
        T *next = rows + (t + 1) % slots * in->pitch;
        arrive(in, next, row, 1);
        total += emit(in, row = next, x + t * classes);
    }
    Vec last = splat(row[in->states - 1]), before = splat(row[in->states - 2]);
    return total + log_sum_exp(last, before, splat(LOWEST))[0];
}

// Subtracts from y `scale` times the probability of each class at each step.
static void run_backward(const Lattice *in, const T *x, T *y, i64 steps, i64 classes, T *rows,
                         T *spare, T scale) {
    T *row = spare, *next = spare + in->pitch;
    clear(in, row), clear(in, next);
    row[in->states - 1] = 0;
    for (i64 t = steps - 1; t >= 0; t--) {
        T *shares = rows + (t + 1) * in->pitch, *done = row;
        arrive(in, next, row, -1);
        add_rows(in, shares, shares, next);
        Vec total = splat(0);
        for (i64 s = 0; s < in->states; s += LANES) {
            Vec share = exp_of_negative(load(shares + s));
            store(shares + s, share), total += share;
        }
        T factor = scale / lane_sum(total)[0], blanks = 0;
        for (i64 s = 0; s < in->states; s += 2) blanks += shares[s];
        y[t * classes + in->blank] -= blanks * factor;
        for (i64 s = 1; s < in->states; s += 2)
            y[t * classes + class_of(in, s)] -= shares[s] * factor;
        emit(in, row = next, x + t * classes);
        next = done;
    }
}

static void ctc_range(const Ctc *in, i64 sample, i64 end) {
    for (i64 size = in->steps * in->classes; sample < end; sample++) {
        i64 count = in->label_lengths[sample], pitch = 2 * count + SPARE;
        T *memory = (T *)declops_thread_scratch() + LANES, *rows = memory + 4 * pitch;
        const i64 *labels = in->labels + sample * in->width;
        Lattice lattice = {labels, 2 * count + 1, pitch, in->blank, memory, memory + pitch};
        clear(&lattice, lattice.skips), clear(&lattice, lattice.emissions);
        for (i64 k = 0; k < count; k++) {
            if ((u64)labels[k] >= (u64)in->classes || labels[k] == in->blank) {
                declops_report(in->fault, sample * in->width + k, labels[k]);
                return;
            }
            if (k && labels[k] != labels[k - 1]) lattice.skips[2 * k + 1] = 0;
        }
        const T *x = in->x + sample * size;
        i64 steps = in->lengths[sample];
        f64 likelihood = run_forward(&lattice, x, steps, in->classes, rows,
                                     in->grad ? steps + 1 : 2);
        if (!in->grad) {
            in->y[sample] = 0 - likelihood;
            continue;
        }
        T *y = memset(in->y + sample * size, 0, size * sizeof(T));
        if (likelihood != -INFINITY && in->grad[sample] != 0)
            run_backward(&lattice, x, y, steps, in->classes, rows, memory + 2 * pitch,
                         in->grad[sample]);
    }
}

KERNEL(ctc, Ctc) {
    i64 cost = args->steps * (16 * args->width + (args->grad ? args->classes : 0) + 64);
    PARALLEL_FOR(args->batch, grain_for(cost), ctc_range, args);
}
