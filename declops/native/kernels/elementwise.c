// The one strided, broadcasting loop. It feeds a formula's Row with blocks of adjacent elements:
// straight from an array where they lie so, and through a small buffer where they do not.
// Types: u8
#include <declops/formula.h>

#define MAX_RANK 64
#define ARRAYS (1 + MAX_OPERANDS)
#define BUFFER_BYTES 4096
// Shorter rows are gathered several to a block, which is cheaper than a call for each.
#define LONG_ROW_BYTES 256

// Array 0 is the result. `strides` is [array][axis], in bytes; `cost` is that of one element.
ARGUMENTS(Loop, void *result; const void *const *operands; i64 operand_count;
          const i64 *itemsizes; i64 rank; const i64 *shape; const i64 *strides; i64 count;
          i64 row; i64 cost);

typedef struct {
    char *at;  // the element at the walk's position
    const i64 *strides;
    i64 itemsize;
    bool dense;             // adjacent over the whole loop
    bool constant;          // one value over the whole loop
    const char *repeating;  // the element that the buffer is full of, if any
    char *buffer;
} Cursor;

#define BY_ITEMSIZE(itemsize, action)                                                            \
    switch (itemsize) {                                                                          \
    case 1: action(u8); break;                                                                   \
    case 2: action(u16); break;                                                                  \
    case 4: action(u32); break;                                                                  \
    default: action(u64);                                                                        \
    }

static void repeat(char *to, const char *element, i64 count, i64 itemsize) {
#define REPEAT(Item)                                                                             \
    for (Item value = *(const Item *)element, *at = (Item *)to; at < (Item *)to + count; at++)   \
    *at = value
    BY_ITEMSIZE(itemsize, REPEAT)
}

// Moves `index` on by `count` elements, to the end of its row at most. Gives the outermost axis
// that changed.
INLINE i64 advance(const Loop *loop, i64 *index, i64 count) {
    i64 axis = loop->rank - 1;
    for (index[axis] += count; axis > 0 && index[axis] == loop->shape[axis]; index[--axis]++)
        index[axis] = 0;
    return axis;
}

INLINE i64 offset_at(const Loop *loop, const i64 *index, const i64 *strides) {
    i64 offset = 0;
    for (i64 axis = 0; axis < loop->rank; axis++) offset += index[axis] * strides[axis];
    return offset;
}

// Copies the `count` elements from `start` on into the cursor's buffer, or out of it.
INLINE void transfer_items(const Loop *loop, const i64 *start, const Cursor *cursor, i64 count,
                           bool gather, const i64 itemsize) {
    i64 index[MAX_RANK], last = loop->rank - 1, stride = cursor->strides[last];
    memcpy(index, start, loop->rank * sizeof *index);
    char *buffer = cursor->buffer, *origin = cursor->at - offset_at(loop, index, cursor->strides);
    for (char *at = cursor->at; count > 0;) {
        i64 run = min(count, loop->shape[last] - index[last]);
        for (i64 k = 0; k < run; k++, buffer += itemsize)
            if (gather) memcpy(buffer, at + k * stride, itemsize);
            else memcpy(at + k * stride, buffer, itemsize);
        count -= run;
        if (count == 0) break;
        i64 column = index[last];
        if (advance(loop, index, run) == last - 1) at += cursor->strides[last - 1] - column * stride;
        else at = origin + offset_at(loop, index, cursor->strides);
    }
}

static void gather(const Loop *loop, const i64 *index, const Cursor *cursor, i64 count) {
#define GATHER(Item) transfer_items(loop, index, cursor, count, true, sizeof(Item))
    BY_ITEMSIZE(cursor->itemsize, GATHER)
}

static void scatter(const Loop *loop, const i64 *index, const Cursor *cursor, i64 count) {
#define SCATTER(Item) transfer_items(loop, index, cursor, count, false, sizeof(Item))
    BY_ITEMSIZE(cursor->itemsize, SCATTER)
}

// The elements that one call of the Row covers.
typedef struct {
    i64 count;
    i64 padded;  // the count, rounded up to whole vectors
    bool in_one_row;
} Block;

INLINE bool is_adjacent(const Loop *loop, const Cursor *cursor, Block block) {
    return block.count == block.padded &&
           (cursor->dense ||
            (block.in_one_row && cursor->strides[loop->rank - 1] == cursor->itemsize));
}

INLINE const void *fetch(const Loop *loop, const i64 *index, Cursor *cursor, Block block,
                         i64 longest) {
    if (is_adjacent(loop, cursor, block)) return cursor->at;
    i64 size = cursor->itemsize;
    if (cursor->constant || (block.in_one_row && cursor->strides[loop->rank - 1] == 0)) {
        if (cursor->repeating != cursor->at) repeat(cursor->buffer, cursor->at, longest, size);
        cursor->repeating = cursor->at;
        return cursor->buffer;
    }
    gather(loop, index, cursor, block.count);
    // Spare lanes repeat a real element, which is harmless to any formula that the call passed.
    repeat(cursor->buffer + block.count * size, cursor->buffer, block.padded - block.count, size);
    cursor->repeating = NULL;
    return cursor->buffer;
}

static Cursor open_cursor(const Loop *loop, i64 array, char *origin, char *buffer) {
    const i64 *strides = loop->strides + array * loop->rank;
    Cursor cursor = {origin, strides, loop->itemsizes[array], true, true, NULL, buffer};
    for (i64 axis = loop->rank - 1, span = cursor.itemsize; axis >= 0; span *= loop->shape[axis--]) {
        cursor.dense &= strides[axis] == span;
        cursor.constant &= strides[axis] == 0;
    }
    return cursor;
}

static void walk(const Loop *loop, i64 begin, i64 end) {
    _Alignas(CACHE_LINE) char buffers[ARRAYS][BUFFER_BYTES + CACHE_LINE];
    char *origins[ARRAYS];
    Cursor cursors[ARRAYS];
    i64 arrays = 1 + loop->operand_count, narrowest = 8, widest = 1;
    bool all_dense = true;
    for (i64 k = 0; k < arrays; k++) {
        origins[k] = k ? (char *)loop->operands[k - 1] : loop->result;
        cursors[k] = open_cursor(loop, k, origins[k], buffers[k]);
        narrowest = min(narrowest, cursors[k].itemsize);
        widest = max(widest, cursors[k].itemsize);
        all_dense &= cursors[k].dense;
    }
    i64 last = loop->rank - 1, length = loop->shape[last], lanes = VECTOR_BYTES / narrowest;
    bool by_rows = last == 0 || length * narrowest >= LONG_ROW_BYTES;
    i64 longest = min(all_dense ? end : BUFFER_BYTES / widest, by_rows ? length : end);
    longest = round_up(min(longest, end - begin), lanes);
    bool large = loop->count * cursors[0].itemsize >= STREAMING_BYTES && cursors[0].dense;

    i64 index[MAX_RANK] = {0};
    for (i64 position = begin; position < end;) {
        if (!by_rows || position == begin)
            for (i64 axis = last, rest = position; axis >= 0; rest /= loop->shape[axis--])
                index[axis] = rest % loop->shape[axis];
        i64 count = min(min(longest, end - position), by_rows ? length - index[last] : longest);
        if (count > lanes) count &= -lanes;
        Block block = {count, max(count, lanes), by_rows};

        const void *operands[MAX_OPERANDS];
        for (i64 k = 0; k < arrays; k++) {
            cursors[k].at = origins[k] + offset_at(loop, index, cursors[k].strides);
            if (k) operands[k - 1] = fetch(loop, index, &cursors[k], block, longest);
        }
        bool direct = is_adjacent(loop, &cursors[0], block);
        char *result = direct ? cursors[0].at : cursors[0].buffer;
        bool streaming = large && direct && (uintptr_t)result % VECTOR_BYTES == 0 &&
                         result != operands[0];
        ((Row)loop->row)(block.padded, result, operands, streaming);
        if (!direct) scatter(loop, index, &cursors[0], count);

        position += count;
        if (by_rows) advance(loop, index, count);
    }
    if (large) finish_streaming();
}

KERNEL(elementwise, Loop) {
    PARALLEL_FOR(args->count, round_up(grain_for(args->cost), CACHE_LINE), walk, args);
}
