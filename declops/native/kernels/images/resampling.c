// Resampling [images, height, width, channels] down its columns, along its rows, or both. Each is a
// product with a sparse matrix. With both, a row is blended into the scratch and taken from there.
// Types: floats
#include <declops/kernel.h>

// Output j is the sum of weights[k] * x[sources[k]], for k from starts[j] up to starts[j + 1].
typedef struct {
    const i64 *starts, *sources;
    const T *weights;
} Taps;

// y is [images, rows, columns, channels]. An axis that stays as it is has no taps.
ARGUMENTS(Resample, const T *x; T *y; const i64 *row_starts; const i64 *row_sources;
          const T *row_weights; const i64 *column_starts; const i64 *column_sources;
          const T *column_weights; i64 images; i64 height; i64 width; i64 channels; i64 rows;
          i64 columns);

// A pixel of a few channels is moved whole, with some of the next, which is written after it.
#define FEW 4
EXPORT(resampling, FEW);
typedef T Pixel __attribute__((vector_size(FEW * sizeof(T)), aligned(1)));

#define EACH_TAP(taps, j) for (i64 k = (taps).starts[j]; k < (taps).starts[(j) + 1]; k++)

INLINE void blend_vectors(Taps taps, i64 j, const T *x, T *y, i64 pitch, int count, i64 left) {
    Vec sums[4] = {0};
    EACH_TAP(taps, j) {
        const T *from = x + taps.sources[k] * pitch;
        UNROLL for (int v = 0; v < count; v++)
            sums[v] = mul_add(splat(taps.weights[k]), load_upto(from + v * LANES, left, 0),
                              sums[v]);
    }
    UNROLL for (int v = 0; v < count; v++) store_upto(y + v * LANES, left, sums[v]);
}

// Output j, where each source is a run of `length` elements.
INLINE void blend_runs(Taps taps, i64 j, const T *x, T *y, i64 length) {
    i64 at = 0;
    for (; at + 4 * LANES <= length; at += 4 * LANES)
        blend_vectors(taps, j, x + at, y + at, length, 4, LANES);
    for (; at < length; at += LANES) blend_vectors(taps, j, x + at, y + at, length, 1, length - at);
}

// `has_room` says whether a little may be read beyond the row x. The last pixel of y has none.
static void blend_pixels(Taps taps, const T *x, T *y, i64 count, i64 channels, bool has_room) {
    i64 j = 0;
    for (; channels > FEW && j < count; j++) blend_runs(taps, j, x, y + j * channels, channels);
    for (; channels == 1 && j < count; j++) {
        T sum = 0;
        EACH_TAP(taps, j) sum += taps.weights[k] * x[taps.sources[k]];
        y[j] = sum;
    }
    for (; has_room && j + 1 < count; j++) {
        Pixel sum = {0};
        EACH_TAP(taps, j) sum += taps.weights[k] * *(const Pixel *)(x + taps.sources[k] * channels);
        *(Pixel *)(y + j * channels) = sum;
    }
    for (; j < count; j++)
        for (i64 c = 0; c < channels; c++) {
            T sum = 0;
            EACH_TAP(taps, j) sum += taps.weights[k] * x[taps.sources[k] * channels + c];
            y[j * channels + c] = sum;
        }
}

static void resample_rows(const Resample *in, i64 row, i64 end) {
    Taps down = {in->row_starts, in->row_sources, in->row_weights};
    Taps across = {in->column_starts, in->column_sources, in->column_weights};
    for (i64 length = in->width * in->channels; row < end; row++) {
        T *y = in->y + row * in->columns * in->channels;
        T *blended = across.starts ? declops_thread_scratch() : y;
        const T *image = in->x + row / in->rows * in->height * length;
        if (down.starts) blend_runs(down, row % in->rows, image, blended, length);
        if (!across.starts) continue;
        bool has_room = down.starts || row + 1 < in->images * in->rows;
        blend_pixels(across, down.starts ? blended : in->x + row * length, y, in->columns,
                     in->channels, has_room);
    }
}

KERNEL(resample, Resample) {
    i64 cost = (args->width + args->columns) * max(args->channels, FEW);
    PARALLEL_FOR(args->images * args->rows, grain_for(cost), resample_rows, args);
}
