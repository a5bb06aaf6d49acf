// Picking rows or single elements by index. The indices have been checked.
// Types: bits
#include <declops/kernel.h>

// y[o, k, i] = x[o, indices[k], i], where y is [outer, count, inner] and x has three `strides`.
ARGUMENTS(Gather, const T *x; const i64 *strides; const i64 *indices; T *y; i64 outer; i64 count;
          i64 inner);

// The hardware cannot guess the next row, so this many cache lines are requested ahead of use.
#define LINES_AHEAD 32
// Longer rows are cut into pieces for the threads, and the hardware follows each by itself.
#define PIECE_BYTES 16384

// Moves `width` to 2 * `width` bytes, as two blocks that may overlap.
INLINE void move_ends(char *to, const char *from, i64 bytes, const i64 width) {
    memcpy(to, from, width);
    memcpy(to + bytes - width, from + bytes - width, width);
}

INLINE void move_vectors(char *to, const char *from, i64 bytes) {
    for (i64 k = 0; k < bytes - VECTOR_BYTES; k += VECTOR_BYTES)
        store((T *)(to + k), load((const T *)(from + k)));
    store((T *)(to + bytes - VECTOR_BYTES), load((const T *)(from + bytes - VECTOR_BYTES)));
}

// `width` is the largest power of two that `bytes` holds, up to a vector's.
INLINE void move_rows(const T *x, i64 pitch, const i64 *indices, i64 count, char *y, i64 bytes,
                      const i64 width) {
    i64 requested = min(bytes, LINES_AHEAD / 2 * CACHE_LINE);
    i64 ahead = LINES_AHEAD / ceil_div(requested, CACHE_LINE);
    for (i64 k = 0; k < count; k++, y += bytes) {
        const char *next = (const char *)(x + indices[min(k + ahead, count - 1)] * pitch);
        for (i64 at = 0; at < requested; at += CACHE_LINE) __builtin_prefetch(next + at);
        __builtin_prefetch(next + requested - 1);
        const char *row = (const char *)(x + indices[k] * pitch);
        if (width == VECTOR_BYTES) move_vectors(y, row, bytes);
        else move_ends(y, row, bytes, width);
    }
}

static void pick(const Gather *args, const T *x, const i64 *indices, i64 count, T *y) {
    i64 inner = args->inner, pitch = args->strides[1], step = args->strides[2];
    i64 bytes = inner * sizeof(T);
    if (inner == 1) {
        for (i64 k = 0; k < count; k++) y[k] = x[indices[k] * pitch];
    } else if (step != 1) {
        for (i64 k = 0; k < count; k++)
            for (i64 i = 0; i < inner; i++) *y++ = x[indices[k] * pitch + i * step];
    } else {
        UNROLL for (i64 width = VECTOR_BYTES; width > ELEMENT_BYTES; width /= 2) {
            if (bytes < width) continue;
            move_rows(x, pitch, indices, count, (char *)y, bytes, width);
            break;
        }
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
