// Winograd's F(m, 3) in two dimensions, for m of 2 or 4. A tile of m by m windows is
// A'((G w G') * (B' x B))A, with (m + 2)^2 products in place of 9m^2. Lanes hold channels.
#ifndef DECLOPS_CONVOLUTION_WINOGRAD_H
#define DECLOPS_CONVOLUTION_WINOGRAD_H

#include "windows.h"
#include "gathered.h"

#define MAX_SIDE 6
#define MAX_POINTS (MAX_SIDE * MAX_SIDE)

// F(2, 3) evaluates at 0, ±1 and infinity. F(4, 3) takes 0, ±NEAR, ±FAR and infinity, which is
// about three times as accurate as with the usual 1 and 2.
#define NEAR 0.625f
#define FAR 1.5f
#define NEAR2 (NEAR * NEAR)
#define FAR2 (FAR * FAR)
// One over the product of a point's distances from the other finite ones.
#define SCALE_ZERO (1 / (NEAR2 * FAR2))
#define SCALE_NEAR (1 / (2 * NEAR2 * (NEAR2 - FAR2)))
#define SCALE_FAR (1 / (2 * FAR2 * (FAR2 - NEAR2)))

INLINE Vec plus_times(Vec x, T factor, Vec y) { return mul_add(splat(factor), y, x); }

// The transforms of one line, in place.

// B': m + 2 positions to as many points.
INLINE void transform_positions(int m, Vec *x) {
    if (m == 2) {
        Vec x1 = x[1], x2 = x[2];
        x[0] = x2 - x[0], x[1] = x2 + x1, x[2] = x2 - x1, x[3] = x[3] - x1;
        return;
    }
    Vec near_even = plus_times(x[4], -FAR2, x[2]), near_odd = plus_times(x[3], -FAR2, x[1]);
    Vec far_even = plus_times(x[4], -NEAR2, x[2]), far_odd = plus_times(x[3], -NEAR2, x[1]);
    x[0] = plus_times(plus_times(x[4], -(NEAR2 + FAR2), x[2]), NEAR2 * FAR2, x[0]);
    x[5] = plus_times(plus_times(x[5], -(NEAR2 + FAR2), x[3]), NEAR2 * FAR2, x[1]);
    x[1] = plus_times(near_even, NEAR, near_odd), x[2] = plus_times(near_even, -NEAR, near_odd);
    x[3] = plus_times(far_even, FAR, far_odd), x[4] = plus_times(far_even, -FAR, far_odd);
}

// G: 3 taps to m + 2 points.
INLINE void transform_taps(int m, Vec *x) {
    Vec w0 = x[0], w1 = x[1], w2 = x[m + 1] = x[2];
    if (m == 2) {
        Vec even = 0.5f * (w0 + w2);
        x[0] = -w0, x[1] = plus_times(even, 0.5f, w1), x[2] = plus_times(even, -0.5f, w1);
        return;
    }
    Vec near = SCALE_NEAR * plus_times(w0, NEAR2, w2), far = SCALE_FAR * plus_times(w0, FAR2, w2);
    x[0] = SCALE_ZERO * w0;
    x[1] = plus_times(near, SCALE_NEAR * NEAR, w1), x[2] = plus_times(near, -SCALE_NEAR * NEAR, w1);
    x[3] = plus_times(far, SCALE_FAR * FAR, w1), x[4] = plus_times(far, -SCALE_FAR * FAR, w1);
}

// A': m + 2 points to m windows.
INLINE void restore_windows(int m, Vec *x) {
    Vec near_even = x[1] + x[2], near_odd = x[1] - x[2];
    if (m == 2) {
        x[0] += near_even, x[1] = near_odd + x[3];
        return;
    }
    Vec far_even = x[3] + x[4], far_odd = x[3] - x[4];
    x[0] += near_even + far_even;
    x[1] = plus_times(NEAR * near_odd, FAR, far_odd);
    x[2] = plus_times(NEAR2 * near_even, FAR2, far_even);
    x[3] = plus_times(plus_times(x[5], NEAR2 * NEAR, near_odd), FAR2 * FAR, far_odd);
}

// A, for the gradient of the weights: 4 windows to 6 points.
INLINE void transform_windows(Vec *x) {
    Vec near_even = plus_times(x[0], NEAR2, x[2]), near_odd = plus_times(x[1], NEAR2, x[3]);
    Vec far_even = plus_times(x[0], FAR2, x[2]), far_odd = plus_times(x[1], FAR2, x[3]);
    x[5] = x[3];
    x[1] = plus_times(near_even, NEAR, near_odd), x[2] = plus_times(near_even, -NEAR, near_odd);
    x[3] = plus_times(far_even, FAR, far_odd), x[4] = plus_times(far_even, -FAR, far_odd);
}

// G', for the same: 6 points to 3 taps.
INLINE void restore_taps(Vec *x) {
    Vec near_even = x[1] + x[2], near_odd = x[1] - x[2];
    Vec far_even = x[3] + x[4], far_odd = x[3] - x[4];
    x[0] = plus_times(plus_times(SCALE_ZERO * x[0], SCALE_NEAR, near_even), SCALE_FAR, far_even);
    x[1] = plus_times(SCALE_NEAR * NEAR * near_odd, SCALE_FAR * FAR, far_odd);
    x[2] = plus_times(plus_times(x[5], SCALE_NEAR * NEAR2, near_even), SCALE_FAR * FAR2, far_even);
}

// Takes a square of `from` vectors a side to one of `to`, by running `transform` on `line` down
// the columns and then along the rows. `get` and `put` see the row i and the column j.
#define TRANSFORM_SQUARE(from, to, get, transform, put)                                          \
    do {                                                                                         \
        Vec half[MAX_SIDE][MAX_SIDE], line[MAX_SIDE];                                            \
        UNROLL for (int j = 0; j < (from); j++) {                                                \
            UNROLL for (int i = 0; i < (from); i++) line[i] = get;                               \
            transform;                                                                           \
            UNROLL for (int i = 0; i < (to); i++) half[i][j] = line[i];                          \
        }                                                                                        \
        UNROLL for (int i = 0; i < (to); i++) {                                                  \
            UNROLL for (int j = 0; j < (from); j++) line[j] = half[i][j];                        \
            transform;                                                                           \
            UNROLL for (int j = 0; j < (to); j++) put;                                           \
        }                                                                                        \
    } while (0)

// Gives x, and raises the peak to its magnitude.
INLINE Vec noted(Vec *peak, Vec x) {
    *peak = at_least(*peak, absolute(x));
    return x;
}

// The transforms mix neighbours, so a result that is not finite may be wrong. It becomes NaN.
INLINE Vec nan_unless_finite(Vec x) { return plus_times(x, 0, x); }

// A distance between the planes of the points at which they do not compete for cache sets.
INLINE i64 skewed(i64 elements) { return round_up(elements, 2 * PER_LINE) + PER_LINE; }
#define MAX_SKEW (3 * PER_LINE)

// A tile's windows are a dilation apart, and so are the positions that they read.
typedef struct {
    i64 sample, slice, row, column;  // its first window
} Place;

INLINE i64 tiles_along(const Axis *axis, i64 m) {
    i64 period = m * axis->dilation;
    return axis->windows / period * axis->dilation + min(axis->windows % period, axis->dilation);
}

INLINE i64 tile_count(const Axis *axes, i64 batch, i64 m) {
    i64 slices = batch * axes[DEPTH].windows;
    return slices * tiles_along(axes + HEIGHT, m) * tiles_along(axes + WIDTH, m);
}

// What `count` tiles from the `first` on add to those before them, in the source or the result.
INLINE Stream image_stream(const T *image, bool is_src, const Axis *axes, i64 batch, i64 channels,
                           i64 m, i64 first, i64 count, i64 turns) {
    i64 row = channels * (is_src ? axes[WIDTH].length : axes[WIDTH].windows);
    i64 rows = is_src ? axes[DEPTH].length * axes[HEIGHT].length
                      : axes[DEPTH].windows * axes[HEIGHT].windows;
    return paced_stream(image, batch * rows * row, (m - !is_src) * row, first, count,
                        tile_count(axes, batch, m), turns);
}

#define place_tiles TYPED(place_tiles)
void place_tiles(const Axis *axes, i64 m, i64 first, i64 count, Place *places);

// Where channels of the pixels of a tile lie, by rows. Missing pixels point to zeros.
typedef struct {
    const T *at[MAX_POINTS];
} Pixels;

// Channels are transformed this many at a time.
#define CHANNEL_BLOCK 256

// Channels-last data, from some channel on.
typedef struct {
    const T *data;
    i64 channels;
} Image;

// The pixels of the square that starts at `corner`, whose coordinates may lie outside `lengths`.
#define find_pixels TYPED(find_pixels)
void find_pixels(Pixels *pixels, Image image, const i64 lengths[SPATIAL], const Axis *axes,
                 Place corner, i64 side);

// Copies the last `count` channels from `channel` on, fewer than a vector, to where whole vectors
// can be read.
#define pad_pixels TYPED(pad_pixels)
void pad_pixels(Pixels *pixels, i64 side, i64 channel, i64 count, Vec room[MAX_POINTS]);

// points[point * plane + c] = B' x B for `count` channels and the tap `kd`; it fills whole vectors.
// `peaks`, if not null, gets the largest magnitude in each channel in the same way. From FLOORS on,
// it gets a magnitude that every window reaches in that channel.
#define MAX_TERMS 4096
#define FLOORS (MAX_TERMS + LANES)
#define transform_source TYPED(transform_source)
void transform_source(T *points, i64 plane, T *peaks, Image src, i64 count, const Axis *axes,
                      Place place, i64 kd, i64 m);

// How many of the m windows of a tile lie within the result, along one axis.
INLINE i64 windows_within(const Axis *axis, i64 first, i64 m) {
    i64 count = 1;
    while (count < m && first + count * axis->dilation < axis->windows) count++;
    return count;
}

// The forward pass. A term is a (kd, ic), and `members` is how many of the caller's groups make one
// of `groups`. `weights` are transformed, and `b` is the same as they came; see WinogradWeights.
// The scratch has the points of `tile_block` tiles, for every term and for COLUMN_BLOCK columns.
ARGUMENTS(Winograd, const T *src; const T *weights; T *dst; const i64 *axes; i64 m; i64 batch;
          i64 groups; i64 in_channels; i64 out_channels; i64 members; i64 tile_block;
          const T *bias; const T *residual; const i64 *activation; i64 *nan_flag;
          const T *weight_peaks; const void *b; i64 b_format; i64 b_group; const i64 *b_depth;
          const i64 *b_columns);

#define MAX_TILES 96
#define MAX_MERGED 16  // the channels of merged groups, in all
#define COLUMN_BLOCK 64

// Whether the transforms would spoil some window of a tile with the rounding error of much larger
// values elsewhere in it. `peaks` are those of `transform_source`, for each term.
#define has_outlier TYPED(has_outlier)
bool has_outlier(const Winograd *args, i64 group, Place place, const T *peaks);

// Copies the pixels of tiles to `patches`, as [tile][pixel][patch_pitch].
#define copy_patches TYPED(copy_patches)
void copy_patches(const Winograd *args, i64 group, const Place *places, i64 tiles, T *patches);

INLINE i64 term_count(const Winograd *args) {
    return ((const Axis *)args->axes)[DEPTH].taps * args->in_channels;
}

INLINE i64 patch_pitch(const Winograd *args) { return term_count(args) + LANES; }

// sums[window * plane + tile * COLUMN_BLOCK + j] term by term, for a block of columns.
#define convolve_patches TYPED(convolve_patches)
void convolve_patches(const Winograd *args, i64 group, const T *patches, i64 tiles, i64 column,
                      i64 columns, T *sums, i64 plane);

#endif
