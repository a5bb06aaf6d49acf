// The simple recurrent unit and its gradient. Sequences are [steps, batch, features], and `maps`
// is [steps, batch, 3, features]: z, and the two gates' arguments with their biases. The first
// `forward` features run forward in time and the others backward. `scale`, if there is one, is
// [batch, features] and multiplies tanh(c).
// Types: floats
#include "units.h"

ARGUMENTS(Sru, const T *x; const T *maps; const T *c0; const T *scale; T *h; T *c; i64 steps;
          i64 batch; i64 features; i64 forward);

// `carry` starts as the gradient of the last state and ends as that of c0. `highway` is what
// reaches x directly.
ARGUMENTS(SruGradient, const T *x; const T *maps; const T *c0; const T *scale; const T *c;
          const T *grad_h; T *carry; T *grad_maps; T *highway; i64 steps; i64 batch; i64 features;
          i64 forward);

// An item of the parallel loop: the `count` features of one row that run in one direction. The
// other fields are offsets, into a state and into the sequences and maps at the first step.
typedef struct {
    i64 count, state, at, maps, step;
} Track;

INLINE Track track_of(i64 item, i64 steps, i64 batch, i64 features, i64 forward) {
    i64 row = item / 2, step = batch * features;
    bool backward = item % 2;
    i64 first = backward ? forward : 0, start = row * features + (backward ? steps - 1 : 0) * step;
    return (Track){backward ? features - forward : forward, row * features + first, start + first,
                   3 * start + first, backward ? -step : step};
}

static void run_tracks(const Sru *args, i64 begin, i64 end) {
    const i64 features = args->features;
    for (i64 item = begin; item < end; item++) {
        const Track track = track_of(item, args->steps, args->batch, features, args->forward);
        const T *c_prev = args->c0 + track.state;
        for (i64 step = 0; track.count && step < args->steps; step++) {
            const i64 at = track.at + step * track.step;
            const T *z = args->maps + track.maps + 3 * step * track.step;
            FOR_EACH_UNIT(track.count) {
                Vec forget = vsigmoid(AT(z + features));
                PUT(args->c + at, mul_add(forget, AT(c_prev), (1 - forget) * AT(z)));
            }
            c_prev = args->c + at;
            FOR_EACH_UNIT(track.count) {
                Vec reset = vsigmoid(AT(z + 2 * features)), shown = vtanh(AT(c_prev));
                if (args->scale) shown *= AT(args->scale + track.state);
                PUT(args->h + at, mul_add(reset, shown, (1 - reset) * AT(args->x + at)));
            }
        }
    }
}

KERNEL(sru, Sru) {
    PARALLEL_FOR(2 * args->batch, grain_for(6 * args->steps * args->features), run_tracks, args);
}

static void retrace_tracks(const SruGradient *args, i64 begin, i64 end) {
    const i64 features = args->features;
    for (i64 item = begin; item < end; item++) {
        const Track track = track_of(item, args->steps, args->batch, features, args->forward);
        T *carry = args->carry + track.state;
        for (i64 step = args->steps - 1; track.count && step >= 0; step--) {
            const i64 at = track.at + step * track.step, maps = track.maps + 3 * step * track.step;
            const T *z = args->maps + maps;
            const T *c_prev = step ? args->c + at - track.step : args->c0 + track.state;
            T *grad_z = args->grad_maps + maps;
            FOR_EACH_UNIT(track.count) {
                Vec forget = vsigmoid(AT(z + features)), reset = vsigmoid(AT(z + 2 * features));
                Vec scale = args->scale ? AT(args->scale + track.state) : splat(1);
                Vec squashed = vtanh(AT(args->c + at)), grad_h = AT(args->grad_h + at);
                Vec grad_c = mul_add(grad_h * reset * scale, 1 - squashed * squashed, AT(carry));
                Vec written = grad_c * (1 - forget), highway = grad_h * (1 - reset);
                PUT(carry, grad_c * forget);
                PUT(grad_z, written);
                PUT(grad_z + features, written * forget * (AT(c_prev) - AT(z)));
                PUT(grad_z + 2 * features, highway * reset * (scale * squashed - AT(args->x + at)));
                PUT(args->highway + at, highway);
            }
        }
    }
}

KERNEL(sru_bp, SruGradient) {
    i64 grain = grain_for(8 * args->steps * args->features);
    PARALLEL_FOR(2 * args->batch, grain, retrace_tracks, args);
}
