// Where the windows of a convolution lie. Data has the logical axes (N, C, D, H, W).
#ifndef DECLOPS_CONVOLUTION_GEOMETRY_H
#define DECLOPS_CONVOLUTION_GEOMETRY_H

#include <declops/kernel.h>

enum { DEPTH, HEIGHT, WIDTH, SPATIAL };

// As in geometry.py, which keeps every position below 2^61.
typedef struct {
    i64 length, windows, taps, stride, dilation, before;
} Axis;

INLINE bool is_within(i64 index, i64 count) { return (u64)index < (u64)count; }

// The position that a tap of a window reads, or -1 if that is padding.
INLINE i64 position_of(const Axis *axis, i64 window, i64 tap) {
    i64 position = window * axis->stride + tap * axis->dilation - axis->before;
    return is_within(position, axis->length) ? position : -1;
}

// The window that reads a position with this tap, or -1 if none does.
INLINE i64 window_of(const Axis *axis, i64 position, i64 tap) {
    i64 start = position + axis->before - tap * axis->dilation, window = start / axis->stride;
    return start % axis->stride == 0 && is_within(window, axis->windows) ? window : -1;
}

#endif
