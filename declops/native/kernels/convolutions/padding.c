// A border of zeros around images, for windows to slide over with no edges to mind.
// Types: floats
#include "windows.h"

// y is [batch, planes, *windows, pixel], for axes whose windows have one tap each. The rows of x
// are runs, and `x_strides` are those of its first four axes. Without x, only the border is made.
ARGUMENTS(Padding, const T *x; T *y; const i64 *x_strides; const i64 *axes; i64 batch; i64 planes;
          i64 pixel);

static void pad_rows(const Padding *args, i64 begin, i64 end) {
    const Axis *axes = (const Axis *)args->axes, down = axes[HEIGHT];
    const i64 *strides = args->x_strides, pitch = axes[WIDTH].windows * args->pixel;
    const i64 before = axes[WIDTH].before * args->pixel, length = axes[WIDTH].length * args->pixel;
    T *zeros = args->y + begin * pitch;  // one border runs from a row into the next
    for (i64 row = begin; row < end;) {
        i64 slice = row / down.windows, plane = slice / axes[DEPTH].windows;
        i64 d = position_of(axes + DEPTH, slice % axes[DEPTH].windows, 0);
        i64 start = plane / args->planes * strides[0] + plane % args->planes * strides[1];
        for (i64 last = min(end, (slice + 1) * down.windows); row < last; row++) {
            i64 h = position_of(&down, row - slice * down.windows, 0);
            if (d < 0 || h < 0 || !length) continue;
            T *to = args->y + row * pitch + before;
            memset(zeros, 0, (to - zeros) * sizeof(T));
            i64 at = start + d * strides[2] + h * strides[3];
            if (args->x) memcpy(to, args->x + at, length * sizeof(T));
            zeros = to + length;
        }
    }
    memset(zeros, 0, (args->y + end * pitch - zeros) * sizeof(T));
}

KERNEL(pad_images, Padding) {
    const Axis *axes = (const Axis *)args->axes;
    i64 rows = args->batch * args->planes * axes[DEPTH].windows * axes[HEIGHT].windows;
    PARALLEL_FOR(rows, grain_for(axes[WIDTH].windows * args->pixel / 2 + 32), pad_rows, args);
}
