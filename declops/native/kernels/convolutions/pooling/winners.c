// Between the winners of windows, as pixel numbers within a plane, and the indices that ops show.
// All arrays are planar, and -1 stands for no winner.
// Types: floats
#include "../windows.h"

ARGUMENTS(Numbering, const i64 *winners; i64 *indices; const i64 *axes; i64 planes; i64 channels);
ARGUMENTS(Locating, const i64 *indices; i64 *winners; const i64 *axes; i64 planes; Fault *fault);
ARGUMENTS(Scattering, const i64 *winners; const T *grad; T *grad_x; const i64 *axes; i64 planes);

#if IS_DOUBLE  // the integer kernels are needed only once

static void number_in_examples(const Numbering *args, i64 begin, i64 end) {
    const Axis *axes = (const Axis *)args->axes;
    for (i64 plane = begin, windows = window_count(axes); plane < end; plane++) {
        i64 before = plane % args->channels * position_count(axes);
        for (i64 i = plane * windows; i < (plane + 1) * windows; i++)
            args->indices[i] = args->winners[i] < 0 ? -1 : before + args->winners[i];
    }
}

KERNEL(winners_in_examples, Numbering) {
    i64 cost = window_count((const Axis *)args->axes);
    PARALLEL_FOR(args->planes, grain_for(cost), number_in_examples, args);
}

static void number_in_windows(const Numbering *args, i64 begin, i64 end) {
    const Axis *axes = (const Axis *)args->axes;
    for (i64 i = begin; i < end; i++) {
        i64 pixel = args->winners[i], window = i, tap = pixel < 0 ? -1 : 0, weight = 1;
        for (const Axis *axis = axes + 3; pixel >= 0 && axis-- > axes;) {
            i64 offset = pixel % axis->length - origin_of(axis, window % axis->windows);
            tap += offset / axis->dilation * weight;
            pixel /= axis->length, window /= axis->windows, weight *= axis->taps;
        }
        args->indices[i] = tap;
    }
}

KERNEL(winners_in_windows, Numbering) {
    i64 count = args->planes * window_count((const Axis *)args->axes);
    PARALLEL_FOR(count, grain_for(64), number_in_windows, args);
}

// The pixel that a tap reads, or -1 if the window has no such real tap.
INLINE i64 pixel_of(const Axis *axes, i64 window, i64 tap) {
    i64 pixel = 0, weight = 1;
    for (const Axis *axis = axes + 3; axis-- > axes;) {
        i64 at = origin_of(axis, window % axis->windows) + tap % axis->taps * axis->dilation;
        if (at < 0 || at >= axis->length) return -1;
        pixel += at * weight;
        tap /= axis->taps, window /= axis->windows, weight *= axis->length;
    }
    return tap ? -1 : pixel;
}

static void locate(const Locating *args, i64 begin, i64 end) {
    for (i64 i = begin; i < end; i++) {
        i64 tap = args->indices[i];
        args->winners[i] = tap < 0 ? -1 : pixel_of((const Axis *)args->axes, i, tap);
        if (args->winners[i] < 0 && tap != -1) {
            declops_report(args->fault, i, tap);
            return;
        }
    }
}

KERNEL(locate_winners, Locating) {
    i64 count = args->planes * window_count((const Axis *)args->axes);
    PARALLEL_FOR(count, grain_for(64), locate, args);
}

#endif

static void scatter(const Scattering *args, i64 begin, i64 end) {
    const Axis *axes = (const Axis *)args->axes;
    for (i64 plane = begin, windows = window_count(axes); plane < end; plane++) {
        T *grad_x = args->grad_x + plane * position_count(axes);
        memset(grad_x, 0, position_count(axes) * sizeof(T));
        for (i64 i = plane * windows; i < (plane + 1) * windows; i++)
            if (args->winners[i] >= 0) grad_x[args->winners[i]] += args->grad[i];
    }
}

KERNEL(scatter_to_winners, Scattering) {
    PARALLEL_FOR(args->planes, grain_for(position_count((const Axis *)args->axes)), scatter, args);
}
