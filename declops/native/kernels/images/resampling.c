// Resampling along the middle axis of [outer, length, inner], which is a product with a sparse matrix.
// Types: floats
#include <declops/kernel.h>

// Position j of y is the sum of weights[k] * x[sources[k]], for k from starts[j] up to starts[j + 1].
ARGUMENTS(Resample, const T *x; T *y; const i64 *starts; const i64 *sources; const T *weights;
          i64 outer; i64 length; i64 size; i64 inner);

// A pixel of a few channels is moved whole, with some of the next, which is written after it.
#define FEW 4
typedef T Pixel __attribute__((vector_size(FEW * sizeof(T)), aligned(1)));

#define EACH_TAP(in, j) for (i64 k = (in).starts[j]; k < (in).starts[(j) + 1]; k++)

INLINE void blend_vectors(Resample in, const T *x, T *y, i64 j, int count, i64 left) {
    Vec sums[4] = {0};
    EACH_TAP(in, j) {
        const T *from = x + in.sources[k] * in.inner;
        UNROLL for (int v = 0; v < count; v++)
            sums[v] = mul_add(splat(in.weights[k]), load_upto(from + v * LANES, left, 0), sums[v]);
    }
    UNROLL for (int v = 0; v < count; v++) store_upto(y + v * LANES, left, sums[v]);
}

static void blend_rows(Resample in, const T *x, T *y, i64 j, i64 end) {
    for (y += j * in.inner; j < end; j++, y += in.inner) {
        i64 at = 0;
        for (; at + 4 * LANES <= in.inner; at += 4 * LANES) blend_vectors(in, x + at, y + at, j, 4, LANES);
        for (; at < in.inner; at += LANES) blend_vectors(in, x + at, y + at, j, 1, in.inner - at);
    }
}

// The last pixels of a range, and those of the last line of x, have nothing after them to run into.
static void blend_pixels(Resample in, const T *x, T *y, i64 j, i64 end) {
    bool has_room = in.inner > 1 && x + in.length * in.inner + FEW <= in.x + in.outer * in.length * in.inner;
    for (; has_room && j + 1 < end; j++) {
        Pixel sum = {0};
        EACH_TAP(in, j) sum += in.weights[k] * *(const Pixel *)(x + in.sources[k] * in.inner);
        *(Pixel *)(y + j * in.inner) = sum;
    }
    for (; j < end; j++)
        for (i64 c = 0; c < in.inner; c++) {
            T sum = 0;
            EACH_TAP(in, j) sum += in.weights[k] * x[in.sources[k] * in.inner + c];
            y[j * in.inner + c] = sum;
        }
}

static void resample_range(const Resample *args, i64 item, i64 end) {
    for (Resample in = *args; item < end;) {
        i64 line = item / in.size, j = item % in.size, count = min(end - item, in.size - j);
        const T *x = in.x + line * in.length * in.inner;
        T *y = in.y + line * in.size * in.inner;
        (in.inner > FEW ? blend_rows : blend_pixels)(in, x, y, j, j + count);
        item += count;
    }
}

KERNEL(resample, Resample) {
    PARALLEL_FOR(args->outer * args->size, grain_for(args->inner + 8), resample_range, args);
}
