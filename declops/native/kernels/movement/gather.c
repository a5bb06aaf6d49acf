// Picking rows or single elements by index. The indices have been checked.
// Types: bits
#include <declops/kernel.h>

// y[o, k, i] = x[o, indices[k], i], where y is [outer, count, inner] and x has three `strides`.
ARGUMENTS(Gather, const T *x; const i64 *strides; const i64 *indices; T *y; i64 outer; i64 count;
          i64 inner);

// The hardware cannot guess the next row, so this many cache lines are requested ahead of use.
#define LINES_AHEAD 64
// Longer rows are cut into pieces for the threads, and the hardware follows each by itself.
#define PIECE_BYTES 16384

// `width` is the largest power of two of bytes that the row holds, up to a vector's. The last
// piece of that width steps back to overlap its neighbour.
INLINE void move_row(T *to, const T *from, i64 length, const i64 width) {
    i64 last = length - width / ELEMENT_BYTES;
    if (width == VECTOR_BYTES) {
        for (i64 i = 0; i < last; i += LANES) store(to + i, load(from + i));
        store(to + last, load(from + last));
    } else {
        memcpy(to, from, width);
        memcpy(to + last, from + last, width);
    }
}

INLINE void pick_rows(const T *x, i64 pitch, const i64 *indices, i64 count, T *y, i64 length,
                      bool streaming, const i64 width) {
    i64 requested = min(length * ELEMENT_BYTES, LINES_AHEAD / 4 * CACHE_LINE);
    i64 ahead = LINES_AHEAD / ceil_div(requested, CACHE_LINE);
    for (i64 k = 0; k < count; k++, y += length) {
        const char *next = (const char *)(x + indices[min(k + ahead, count - 1)] * pitch);
        __builtin_prefetch(next);
        if (width == VECTOR_BYTES)
            for (i64 at = CACHE_LINE; at < requested; at += CACHE_LINE)
                __builtin_prefetch(next + at);
        __builtin_prefetch(next + requested - 1);
        const T *row = x + indices[k] * pitch;
        if (width == VECTOR_BYTES && streaming)
            for (i64 i = 0; i < length; i += LANES) stream(y + i, load(row + i));
        else move_row(y, row, length, width);
    }
}

static void pick(const Gather *args, const T *x, const i64 *indices, i64 count, T *y) {
    i64 inner = args->inner, pitch = args->strides[1], step = args->strides[2];
    if (inner == 1) {
        for (i64 k = 0; k < count; k++) y[k] = x[indices[k] * pitch];
    } else if (step != 1) {
        for (i64 k = 0; k < count; k++)
            for (i64 i = 0; i < inner; i++) *y++ = x[indices[k] * pitch + i * step];
    } else {
        i64 bytes = inner * ELEMENT_BYTES;
        bool large = args->outer * args->count * bytes >= STREAMING_BYTES;
        bool streaming = large && inner % LANES == 0 && (uintptr_t)y % VECTOR_BYTES == 0;
        // A `break` would take the call out of the unrolled loop, and `width` would be no constant.
        UNROLL for (i64 width = VECTOR_BYTES; width > ELEMENT_BYTES; width /= 2)
            if (min(bytes, VECTOR_BYTES) / width == 1)
                pick_rows(x, pitch, indices, count, y, inner, streaming, width);
        if (streaming) finish_streaming();
    }
}

static void gather_rows(const Gather *args, i64 begin, i64 end) {
    for (i64 o = begin / args->count, k = begin % args->count; begin < end; o++, k = 0) {
        i64 run = min(end - begin, args->count - k);
        pick(args, args->x + o * args->strides[0], args->indices + k, run,
             args->y + begin * args->inner);
        begin += run;
    }
}

static void gather_pieces(const Gather *args, i64 begin, i64 end) {
    while (begin < end) {
        i64 row = begin / args->inner, first = begin % args->inner;
        i64 run = min(end - begin, args->inner - first);
        const T *x = args->x + row / args->count * args->strides[0] +
                     args->indices[row % args->count] * args->strides[1];
        memcpy(args->y + begin, x + first, run * sizeof(T));
        begin += run;
    }
}

KERNEL(gather, Gather) {
    i64 rows = args->outer * args->count, piece = PIECE_BYTES / sizeof(T);
    if (args->inner > piece && args->strides[2] == 1)
        PARALLEL_FOR(rows * args->inner, 4 * piece, gather_pieces, args);
    else PARALLEL_FOR(rows, grain_for(args->inner + 1), gather_rows, args);
}
