// Where sliding windows lie, for convolutions and poolings. _windows.py works out the numbers,
// and keeps every position far enough below 2^63 for these sums.
#ifndef DECLOPS_WINDOWS_H
#define DECLOPS_WINDOWS_H

#include <declops/kernel.h>

// Tap t of window j reads position j * stride + t * dilation - before. Kernels get three axes.
typedef struct {
    i64 length, windows, taps, stride, dilation, before;
} Axis;

enum { DEPTH, HEIGHT, WIDTH, SPATIAL };

INLINE i64 position_count(const Axis *axes) {
    return axes[DEPTH].length * axes[HEIGHT].length * axes[WIDTH].length;
}
INLINE i64 window_count(const Axis *axes) {
    return axes[DEPTH].windows * axes[HEIGHT].windows * axes[WIDTH].windows;
}
INLINE i64 tap_count(const Axis *axes) {
    return axes[DEPTH].taps * axes[HEIGHT].taps * axes[WIDTH].taps;
}

INLINE bool is_within(i64 index, i64 count) { return (u64)index < (u64)count; }
INLINE i64 extent_of(const Axis *axis) { return (axis->taps - 1) * axis->dilation + 1; }
INLINE i64 origin_of(const Axis *axis, i64 window) { return window * axis->stride - axis->before; }

// The position that a tap of a window reads, or -1 if that is padding.
INLINE i64 position_of(const Axis *axis, i64 window, i64 tap) {
    i64 position = origin_of(axis, window) + tap * axis->dilation;
    return is_within(position, axis->length) ? position : -1;
}

// The window that reads a position with this tap, or -1 if none does.
INLINE i64 window_of(const Axis *axis, i64 position, i64 tap) {
    i64 start = position + axis->before - tap * axis->dilation, window = start / axis->stride;
    return start % axis->stride == 0 && is_within(window, axis->windows) ? window : -1;
}

// `count` taps or windows: the first has the number `first` and reads `position`.
typedef struct {
    i64 first, position, count;
} Span;

// Those of `count` positions, `step` apart from `origin` on, that lie in [low, high).
INLINE Span clip(i64 origin, i64 step, i64 count, i64 low, i64 high) {
    i64 first = origin < low ? ceil_div(low - origin, step) : 0;
    if (origin + (count - 1) * step >= high) count = ceil_div(high - origin, step);
    return (Span){first, origin + first * step, max(count - first, 0)};
}

INLINE Span taps_within(const Axis *axis, i64 window, i64 low, i64 high) {
    return clip(origin_of(axis, window), axis->dilation, axis->taps, low, high);
}

INLINE Span real_taps(const Axis *axis, i64 window) {
    return taps_within(axis, window, 0, axis->length);
}

// The windows in which tap number `tap` is real.
INLINE Span windows_reading(const Axis *axis, i64 tap) {
    return clip(tap * axis->dilation - axis->before, axis->stride, axis->windows, 0, axis->length);
}

// The whole vector of from[0], from[stride], ...; it may read up to from[LANES * stride - 1].
#define LANE_TIMES(i, factor) ((i) * (factor))
#define LANE_READ(i, stride) from[(i) * (stride)]
INLINE Vec load_strided(const T *from, i64 stride) {
    if (stride == 1) return load(from);
    if (stride != 2) return (Vec){EACH_LANE(LANE_READ, stride)};
    return SHUFFLE(load(from), load(from + LANES), EACH_LANE(LANE_TIMES, 2));
}

#endif
