// im2col and col2im, between [planes, H, W] and [planes, kH, kW, oH, oW].
// As in engine.h, H and W are the first and the last of the three axes.
// Types: floats bits
#include "../windows.h"

ARGUMENTS(Im2col, const T *x; const T *pad_value; T *columns; const i64 *axes; i64 planes);
ARGUMENTS(Col2im, const T *columns; T *y; const i64 *axes; i64 planes);

#if !IS_FLOAT

// The items of the parallel loop are the [oH, oW] images of one tap each.
static void copy_windows(const Im2col *args, i64 begin, i64 end) {
    const Axis down = ((const Axis *)args->axes)[0], across = ((const Axis *)args->axes)[2];
    const T pad_value = *args->pad_value;
    const i64 area = down.windows * across.windows, stride = across.stride;
    for (i64 item = begin; item < end; item++) {
        Span columns = windows_reading(&across, item % across.taps);
        Span rows = windows_reading(&down, item / across.taps % down.taps);
        const T *plane = args->x + item / across.taps / down.taps * down.length * across.length;
        T *image = args->columns + item * area;
        if (rows.count * columns.count < area)
            for (i64 i = 0; i < area; i++) image[i] = pad_value;
        for (i64 r = 0; columns.count && r < rows.count; r++) {
            const T *from = plane + (rows.position + r * down.stride) * across.length;
            T *to = image + (rows.first + r) * across.windows + columns.first;
            i64 j = 0;
            // The last window is left to the scalar loop, since a vector reads on past it.
            for (from += columns.position; stride <= 2 && j + LANES < columns.count; j += LANES)
                store(to + j, load_strided(from + j * stride, stride == 1 ? 1 : 2));
            for (; j < columns.count; j++) to[j] = from[j * stride];
        }
    }
}

KERNEL(im2col, Im2col) {
    const Axis *axes = (const Axis *)args->axes;
    i64 images = args->planes * axes[0].taps * axes[2].taps;
    PARALLEL_FOR(images, grain_for(axes[0].windows * axes[2].windows + 32), copy_windows, args);
}

#endif
#if IS_FLOAT || ELEMENT_BYTES == 8  // integers are added as u64

static void sum_columns(const Col2im *args, i64 begin, i64 end) {
    const Axis down = ((const Axis *)args->axes)[0], across = ((const Axis *)args->axes)[2];
    const i64 area = down.windows * across.windows, taps = area ? down.taps * across.taps : 0;
    for (i64 plane = begin; plane < end; plane++) {
        T *y = args->y + plane * down.length * across.length;
        memset(y, 0, down.length * across.length * sizeof(T));
        for (i64 tap = 0; tap < taps; tap++) {
            Span columns = windows_reading(&across, tap % across.taps);
            Span rows = windows_reading(&down, tap / across.taps);
            const T *image = args->columns + (plane * taps + tap) * area;
            for (i64 r = 0; columns.count && r < rows.count; r++) {
                const T *from = image + (rows.first + r) * across.windows + columns.first;
                T *to = y + (rows.position + r * down.stride) * across.length + columns.position;
                i64 j = 0;
                for (; across.stride == 1 && j + LANES <= columns.count; j += LANES)
                    store(to + j, load(to + j) + load(from + j));
                for (; j < columns.count; j++) to[j * across.stride] += from[j];
            }
        }
    }
}

KERNEL(col2im, Col2im) {
    const Axis *axes = (const Axis *)args->axes;
    i64 cost = axes[0].taps * axes[2].taps * axes[0].windows * axes[2].windows;
    PARALLEL_FOR(args->planes, grain_for(cost + axes[0].length * axes[2].length), sum_columns,
                 args);
}

#endif
