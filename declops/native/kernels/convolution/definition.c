// The three passes of a convolution, element by element and exactly as they are defined.
//
// Faster algorithms multiply by padding or mix neighbouring windows, and so can spread a NaN or an
// infinity too far. They leave NaN wherever that may have happened, and this kernel mends it.
// Types: floats
#include "geometry.h"

// Each pass sums products of two of these to get the third.
enum { SRC, WEIGHTS, DST, ROLES };

// `result` plays `role`, and `factors` are the other two in their order. `strides` has five for
// each role, and `residual` lies like the result. With `doubts`, only NaNs are recomputed, and only
// if one of these flags is set.
ARGUMENTS(Definition, const T *const *factors; T *result; i64 role; const i64 *shape;
          const i64 *strides; const i64 *axes; i64 batch; i64 in_channels; i64 out_channels;
          const T *bias; const T *residual; i64 relu; const i64 *const *doubts; i64 doubt_count);

typedef i64 Strides[2 + SPATIAL];

// Where the factors of one term lie.
typedef struct {
    i64 of[ROLES];
} Offsets;

// The innermost sum is over input channels, output channels or the batch.
typedef struct {
    const Definition *args;
    const i64 *index;
    i64 count;
    Offsets step;
} Element;

static f64 sum_from(const Element *element, int along, Offsets at) {
    const Definition *args = element->args;
    f64 sum = 0;
    if (along == SPATIAL) {
        int first = args->role == SRC ? WEIGHTS : SRC, second = args->role == DST ? WEIGHTS : DST;
        const T *x = args->factors[0] + at.of[first], *y = args->factors[1] + at.of[second];
        for (i64 k = 0; k < element->count; k++)
            sum += (f64)x[k * element->step.of[first]] * y[k * element->step.of[second]];
        return sum;
    }
    const Axis *axis = (const Axis *)args->axes + along;
    const Strides *strides = (const Strides *)args->strides;
    i64 own = element->index[2 + along], terms = args->role == WEIGHTS ? axis->windows : axis->taps;
    // Stopping at the first NaN keeps this quick when the data is full of them.
    for (i64 term = 0; term < terms && !isnan(sum); term++) {
        i64 tap = args->role == WEIGHTS ? own : term;
        i64 window = args->role == SRC ? window_of(axis, own, tap) : args->role == DST ? own : term;
        i64 position = window < 0 ? -1 : position_of(axis, window, tap);
        if (position < 0) continue;
        Offsets next = {{at.of[SRC] + position * strides[SRC][2 + along],
                         at.of[WEIGHTS] + tap * strides[WEIGHTS][2 + along],
                         at.of[DST] + window * strides[DST][2 + along]}};
        sum += sum_from(element, along + 1, next);
    }
    return sum;
}

static f64 sum_at(const Definition *args, const i64 *index) {
    const Strides *strides = (const Strides *)args->strides;
    const i64 *src = strides[SRC], *weights = strides[WEIGHTS], *dst = strides[DST];
    i64 ins = args->in_channels, outs = args->out_channels, sample = index[0], in, out;
    Element element;
    if (args->role == SRC) {
        in = index[1], out = in / ins * outs;
        element = (Element){args, index, outs, {{0, weights[0], dst[1]}}};
    } else if (args->role == DST) {
        out = index[1], in = out / outs * ins;
        element = (Element){args, index, ins, {{src[1], weights[1], 0}}};
    } else {
        sample = 0, out = index[0], in = out / outs * ins + index[1];
        element = (Element){args, index, args->batch, {{src[0], 0, dst[0]}}};
    }
    Offsets at = {{sample * src[0] + in * src[1], out * weights[0] + in % ins * weights[1],
                   sample * dst[0] + out * dst[1]}};
    return sum_from(&element, 0, at);
}

// The result is dense, so the items of the loop are its elements in the order of memory.
static void define_elements(const Definition *args, i64 begin, i64 end) {
    const i64 *strides = ((const Strides *)args->strides)[args->role];
    for (i64 at = begin; at < end; at++) {
        if (args->doubts && !isnan(args->result[at])) continue;
        i64 index[2 + SPATIAL];
        for (int k = 0; k < 2 + SPATIAL; k++) index[k] = at / max(strides[k], 1) % args->shape[k];
        f64 sum = sum_at(args, index);
        if (args->bias) sum += args->bias[index[1]];
        if (args->residual) sum += args->residual[at];
        args->result[at] = args->relu && sum < 0 ? 0 : (T)sum;
    }
}

KERNEL(convolve_by_definition, Definition) {
    bool needed = !args->doubts;
    for (i64 k = 0; k < args->doubt_count; k++) needed |= *args->doubts[k] != 0;
    i64 count = 1;
    for (int k = 0; k < 2 + SPATIAL; k++) count *= args->shape[k];
    if (needed) PARALLEL_FOR(count, 256, define_elements, args);
}
