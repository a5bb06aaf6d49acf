// Upsampling by repetition, of pixels that are any number of bytes.
// Types: u8
#include "windows.h"

// y is [planes, *lengths, pixel_bytes], and x has one pixel for each window of y.
ARGUMENTS(Upsampling, const void *x; void *y; const i64 *axes; i64 planes; i64 pixel_bytes);

// Each copy moves `chunk` bytes, a constant, and the next one overwrites those beyond its pixel.
INLINE void repeat_pixels(T *to, const T *from, i64 pixels, i64 factor, i64 bytes, int chunk) {
    for (; pixels > 0; pixels--, from += bytes) {
        T pixel[32];
        memcpy(pixel, from, chunk);
        for (i64 copy = 0; copy < factor; copy++, to += bytes) memcpy(to, pixel, chunk);
    }
}

static void upsample_row(T *to, const T *from, i64 pixels, i64 factor, i64 bytes) {
    i64 done = bytes <= 32 ? max(pixels - 32 / bytes, 0) : 0;  // whose chunks stay within the rows
    if (bytes == 4 && factor == 2) repeat_pixels(to, from, done = pixels, 2, 4, 4);
    else if (bytes <= 16) repeat_pixels(to, from, done, factor, bytes, 16);
    else repeat_pixels(to, from, done, factor, bytes, 32);
    for (i64 pixel = done; pixel < pixels; pixel++)
        for (i64 copy = 0; copy < factor; copy++)
            memcpy(to + (pixel * factor + copy) * bytes, from + pixel * bytes, bytes);
}

// The items of the parallel loop are the rows of x.
static void upsample_rows(const Upsampling *args, i64 begin, i64 end) {
    const Axis *axes = (const Axis *)args->axes, down = axes[HEIGHT], across = axes[WIDTH];
    const i64 bytes = args->pixel_bytes, row_bytes = across.length * bytes;
    const T *x = args->x;
    T *y = args->y;
    for (i64 row = begin; row < end; row++) {
        i64 slice = row / down.windows * axes[DEPTH].taps;
        T *first = y + (slice * down.length + row % down.windows * down.taps) * row_bytes;
        const T *from = x + row * across.windows * bytes;
        upsample_row(first, from, across.windows, across.taps, bytes);
        for (i64 d = 0; d < axes[DEPTH].taps; d++)
            for (i64 h = d == 0; h < down.taps; h++)
                memcpy(first + (d * down.length + h) * row_bytes, first, row_bytes);
    }
}

KERNEL(upsample, Upsampling) {
    const Axis *axes = (const Axis *)args->axes;
    i64 cost = tap_count(axes) * axes[WIDTH].windows * args->pixel_bytes / 4;
    PARALLEL_FOR(args->planes * axes[DEPTH].windows * axes[HEIGHT].windows, grain_for(cost),
                 upsample_rows, args);
}
