// Reading and writing any stretch of a strided array, counted in C order, by way of a buffer.
// T must be u8.
#ifndef DECLOPS_CURSORS_H
#define DECLOPS_CURSORS_H

#include "runs.h"

#define CHUNK_BYTES 4096
// A chunk runs on across shorter rows, which is cheaper than a call and a tail for each.
#define LONG_ROW_BYTES 2048
// An array that repeats this soon is laid out once, for all chunks.
#define PERIOD_BYTES LONG_ROW_BYTES
#define BUFFER_BYTES (CHUNK_BYTES + PERIOD_BYTES + CACHE_LINE)

typedef struct {
    char *origin;
    i64 itemsize, rank;
    const i64 *shape, *strides;  // the strides are in bytes
    char *buffer;
    bool dense;  // adjacent throughout
    i64 period;  // the number of elements after which it repeats, if that is few; else 0
} Cursor;

// Fills in `dense` and `period`.
INLINE Cursor classified(Cursor cursor) {
    i64 span = 1;
    cursor.dense = true, cursor.period = 1;
    for (i64 axis = cursor.rank - 1; axis >= 0; span *= cursor.shape[axis--]) {
        cursor.dense &= cursor.strides[axis] == span * cursor.itemsize;
        if (cursor.strides[axis]) cursor.period = span * cursor.shape[axis];
    }
    if (cursor.period == span || cursor.period * cursor.itemsize > PERIOD_BYTES) cursor.period = 0;
    return cursor;
}

INLINE void locate(const Cursor *cursor, i64 position, i64 *index) {
    for (i64 axis = cursor->rank - 1; axis > 0; position /= cursor->shape[axis--])
        index[axis] = position % cursor->shape[axis];
    index[0] = position;
}

// Moves `index` on by `count` elements, to the end of its row at most.
INLINE void advance(const Cursor *cursor, i64 *index, i64 count) {
    i64 axis = cursor->rank - 1;
    for (index[axis] += count; axis > 0 && index[axis] == cursor->shape[axis]; index[--axis]++)
        index[axis] = 0;
}

INLINE char *element_at(const Cursor *cursor, const i64 *index) {
    char *at = cursor->origin;
    for (i64 axis = 0; axis < cursor->rank; axis++) at += index[axis] * cursor->strides[axis];
    return at;
}

// Fills `wanted` bytes with copies of the first `filled`.
INLINE void replicate(char *buffer, i64 filled, i64 wanted) {
    for (; filled < wanted; filled *= 2)
        memcpy(buffer + filled, buffer, min(filled, wanted - filled));
}

// Copies the `count` elements from `start` on into the buffer, or out of it.
INLINE void transfer(const Cursor *cursor, const i64 *start, i64 count, bool gather) {
    i64 index[MAX_RANK], last = cursor->rank - 1, length = cursor->shape[last];
    for (i64 axis = 0; axis <= last; axis++) index[axis] = start[axis];
    for (char *buffer = cursor->buffer; count > 0;) {
        Patch patch = {element_at(cursor, index), .rows = 1,
                       .length = min(count, length - index[last]), .stride = cursor->strides[last]};
        if (last > 0 && patch.length == length) {
            patch.rows = cursor->shape[last - 1] - index[last - 1];
            if (patch.rows * length > count) patch.rows = count / length;
            patch.pitch = cursor->strides[last - 1];
            index[last - 1] += patch.rows - 1;
        }
        i64 row_bytes = patch.length * cursor->itemsize, rows = patch.rows;
        // Rows that are all alike are gathered a few times, and those copies then doubled.
        if (gather && !patch.pitch) patch.rows = min(rows, 8);
        move_patch(patch, buffer, cursor->itemsize, gather);
        replicate(buffer, patch.rows * row_bytes, rows * row_bytes);
        advance(cursor, index, patch.length);
        count -= rows * patch.length, buffer += rows * row_bytes;
    }
}

// Spare lanes repeat a real element, which is harmless to any formula that the call passed.
static void gather(const Cursor *cursor, const i64 *start, i64 count, i64 padded) {
    transfer(cursor, start, count, true);
    if (count < padded)
        repeat(cursor->buffer + count * cursor->itemsize, cursor->buffer, padded - count,
               cursor->itemsize);
}

static void scatter(const Cursor *cursor, const i64 *start, i64 count) {
    transfer(cursor, start, count, false);
}

// Fills the buffer with periods, enough for a chunk that starts anywhere in the first.
static void lay_out_periods(const Cursor *cursor, i64 longest) {
    static const i64 start[MAX_RANK];
    gather(cursor, start, cursor->period, 0);
    replicate(cursor->buffer, cursor->period * cursor->itemsize,
              (cursor->period - 1 + longest) * cursor->itemsize);
}

#endif
