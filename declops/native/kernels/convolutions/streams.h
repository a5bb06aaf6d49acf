// Fetching memory a few lines at a time during the arithmetic that precedes its use. Convolutions
// read their images in several short runs at once, which the hardware does not foresee.
#ifndef DECLOPS_CONVOLUTION_STREAMS_H
#define DECLOPS_CONVOLUTION_STREAMS_H

#include <declops/kernel.h>

// The bytes from `next` to `end`, and then `runs` more runs of `length` bytes, a `pitch` apart.
typedef struct {
    uintptr_t next, end;
    i64 runs, length, pitch;
    i64 quota;  // the lines of one turn
} Stream;

#define MAX_QUOTA 40

// Runs of `count` elements from `first` on, which need not exist, spread over `turns` turns.
INLINE Stream stream_of_runs(const T *array, i64 first, i64 count, i64 runs, i64 pitch, i64 turns) {
    uintptr_t start = (uintptr_t)array + first * sizeof(T);
    i64 length = count * sizeof(T), lines = runs * ceil_div(count, PER_LINE);
    i64 quota = min(ceil_div(lines, turns), MAX_QUOTA);
    return (Stream){start, start + length, runs - 1, length, pitch * sizeof(T), quota};
}

INLINE Stream stream_of(const T *array, i64 first, i64 count, i64 turns) {
    return stream_of_runs(array, first, count, 1, 0, turns);
}

// The same for work that goes through an array of `size` elements at an even pace, but reaches
// `lead` elements ahead: what `count` of its `total` items add, from the `first` on.
INLINE Stream paced_stream(const T *array, i64 size, i64 lead, i64 first, i64 count, i64 total,
                           i64 turns) {
    f64 pace = (f64)size / total;
    return stream_of(array, (i64)(first * pace) + lead, (i64)(count * pace), turns);
}

INLINE Stream shifted(Stream stream, i64 elements) {
    stream.next += elements * sizeof(T), stream.end += elements * sizeof(T);
    return stream;
}

// A turn that reaches the end of a run. Out of line, since every shape of tile would have a copy.
static __attribute__((noinline, unused)) void advance_across(Stream *stream) {
    uintptr_t next = stream->next;
    for (i64 lines = stream->quota; lines > 0; lines--, next += CACHE_LINE) {
        if (next >= stream->end) {
            if (stream->runs-- <= 0) {
                *stream = (Stream){0};
                return;
            }
            stream->end += stream->pitch;
            next = stream->end - stream->length;
        }
        __builtin_prefetch((const void *)next, 0, 1);
    }
    stream->next = next;
}

INLINE void advance(Stream *stream) {
    uintptr_t next = stream->next, stop = next + stream->quota * CACHE_LINE;
    if (stop > stream->end) advance_across(stream);
    else
        for (stream->next = stop; next < stop; next += CACHE_LINE)
            __builtin_prefetch((const void *)next, 0, 1);
}

#endif
