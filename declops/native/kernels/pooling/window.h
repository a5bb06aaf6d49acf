// Which positions a window reads. ops/_windows.py works out the numbers, and keeps every position
// far enough below 2^63 for these sums.
#ifndef DECLOPS_POOLING_WINDOW_H
#define DECLOPS_POOLING_WINDOW_H

#include <declops/kernel.h>

// Tap t of window j reads position j * stride + t * dilation - pad. A mean counts the taps that
// lie within `margin` of the input.
typedef struct {
    i64 size, windows, kernel, stride, dilation, pad, margin;
} Axis;

// `count` taps of one window: the first has the number `first` and reads `position`.
typedef struct {
    i64 first, position, count;
} Span;

INLINE i64 extent_of(const Axis *axis) { return (axis->kernel - 1) * axis->dilation + 1; }
INLINE i64 origin_of(const Axis *axis, i64 window) { return window * axis->stride - axis->pad; }

// Of the three axes of a plane.
INLINE i64 windows_in(const Axis *axes) {
    return axes[0].windows * axes[1].windows * axes[2].windows;
}
INLINE i64 pixels_in(const Axis *axes) { return axes[0].size * axes[1].size * axes[2].size; }

// Those of `count` positions, `step` apart from `origin` on, that lie in [low, high).
INLINE Span clip(i64 origin, i64 step, i64 count, i64 low, i64 high) {
    i64 first = origin < low ? ceil_div(low - origin, step) : 0;
    if (origin + (count - 1) * step >= high) count = ceil_div(high - origin, step);
    return (Span){first, origin + first * step, max(count - first, 0)};
}

INLINE Span taps_within(const Axis *axis, i64 window, i64 low, i64 high) {
    return clip(origin_of(axis, window), axis->dilation, axis->kernel, low, high);
}

INLINE Span real_taps(const Axis *axis, i64 window) {
    return taps_within(axis, window, 0, axis->size);
}

// The whole vector of from[0], from[stride], ...; it may read up to from[LANES * stride - 1].
#define LANE_TIMES(i, factor) ((i) * (factor))
#define LANE_READ(i, stride) from[(i) * (stride)]
INLINE Vec load_strided(const T *from, i64 stride) {
    if (stride == 1) return load(from);
    if (stride != 2) return (Vec){EACH_LANE(LANE_READ, stride)};
    return __builtin_shufflevector(load(from), load(from + LANES), EACH_LANE(LANE_TIMES, 2));
}

#endif
