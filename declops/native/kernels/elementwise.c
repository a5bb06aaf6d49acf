// The one strided, broadcasting loop. It feeds a formula's Row with blocks of adjacent elements:
// straight from an array where they lie so, and through a small buffer where they do not.
// Types: u8
#include <declops/formula.h>

#define MAX_RANK 64
#define ARRAYS (1 + MAX_OPERANDS)
#define BLOCK_BYTES 4096
#define SWEEP_BYTES 1024
// A block runs on across shorter rows, which is cheaper than a call and a tail for each.
#define LONG_ROW_BYTES 2048
// An operand that repeats this soon is laid out once, for all blocks.
#define PERIOD_BYTES LONG_ROW_BYTES

// Array 0 is the result. `strides` is [array][axis], in bytes; `cost` is that of one element.
ARGUMENTS(Loop, void *result; const void *const *operands; i64 operand_count;
          const i64 *itemsizes; i64 rank; const i64 *shape; const i64 *strides; i64 count;
          i64 row; i64 cost);

typedef struct {
    char *origin;
    const i64 *strides;
    i64 itemsize;
    bool dense;             // adjacent over the whole loop
    i64 period;             // after how many elements its buffer repeats, or 0 if it is no such
    const char *repeating;  // the element that the buffer is full of, if any
    char *buffer;
} Cursor;

// The elements that one call of the Row covers.
typedef struct {
    i64 position;
    i64 count;
    i64 padded;  // the count, rounded up to whole vectors
    bool in_one_row;
    i64 index[MAX_RANK];
} Block;

// Runs of `length` elements, `stride` bytes apart, that start `pitch` bytes apart.
typedef struct {
    char *at;
    i64 rows, pitch, length, stride;
} Patch;

#define BY_ITEMSIZE(itemsize, action)                                                            \
    switch (itemsize) {                                                                          \
    case 1: action(u8); break;                                                                   \
    case 2: action(u16); break;                                                                  \
    case 4: action(u32); break;                                                                  \
    default: action(u64);                                                                        \
    }

#define EACH_RUN(patch, buffer, itemsize)                                                        \
    for (; patch.rows--; patch.at += patch.pitch, buffer += patch.length * (itemsize))

// Fills the buffer from runs of stride 0. It writes whole vectors, and so past the end.
static void spread(Patch patch, char *buffer, i64 itemsize) {
#define SPREAD(Item)                                                                             \
    EACH_RUN(patch, buffer, sizeof(Item)) {                                                      \
        typedef Item Items __attribute__((vector_size(VECTOR_BYTES)));                           \
        Vec copies = (Vec)((Items){0} + *(const Item *)patch.at);                                \
        char *to = buffer;                                                                       \
        do store((T *)to, copies);                                                               \
        while ((to += VECTOR_BYTES) < buffer + patch.length * sizeof(Item));                     \
    }
    BY_ITEMSIZE(itemsize, SPREAD)
}

static void repeat(char *buffer, char *element, i64 count, i64 itemsize) {
    spread((Patch){element, .rows = 1, .length = count}, buffer, itemsize);
}

// Copies runs of adjacent bytes by pieces that are no longer than a run. The last may overlap.
INLINE void move_pieces(Patch patch, char *buffer, i64 itemsize, bool gather, const i64 piece) {
    const i64 last = patch.length * itemsize - piece;
    EACH_RUN(patch, buffer, itemsize) {
        char *to = gather ? buffer : patch.at, *from = gather ? patch.at : buffer;
        memcpy(to, from, piece);
        if (piece == VECTOR_BYTES)
            for (i64 k = piece; k < last; k += piece) store((T *)to + k, load((T *)from + k));
        memcpy(to + last, from + last, piece);
    }
}

INLINE void move_patch(Patch patch, char *buffer, i64 itemsize, bool gather) {
    if (patch.stride == itemsize) {
        // A `return` would take the call out of the unrolled loop, and `piece` be no constant.
        u64 longest = min(patch.length * itemsize, VECTOR_BYTES);
        UNROLL for (int piece = VECTOR_BYTES; piece > 0; piece /= 2)
            if (longest / piece == 1) move_pieces(patch, buffer, itemsize, gather, piece);
    } else if (gather && patch.stride == 0) {
        spread(patch, buffer, itemsize);
    } else {
#define MOVE_ITEMS(Item)                                                                         \
    EACH_RUN(patch, buffer, sizeof(Item))                                                        \
    for (i64 k = 0; k < patch.length; k++) {                                                     \
        Item *item = (Item *)(patch.at + k * patch.stride);                                      \
        if (gather) ((Item *)buffer)[k] = *item;                                                 \
        else *item = ((Item *)buffer)[k];                                                        \
    }
        BY_ITEMSIZE(itemsize, MOVE_ITEMS)
    }
}

// Moves `index` on by `count` elements, to the end of its row at most.
INLINE void advance(const Loop *loop, i64 *index, i64 count) {
    i64 axis = loop->rank - 1;
    for (index[axis] += count; axis > 0 && index[axis] == loop->shape[axis]; index[--axis]++)
        index[axis] = 0;
}

INLINE char *element_at(const Loop *loop, const Cursor *cursor, const i64 *index) {
    char *at = cursor->origin;
    for (i64 axis = 0; axis < loop->rank; axis++) at += index[axis] * cursor->strides[axis];
    return at;
}

// Copies the `count` elements from `start` on into the cursor's buffer, or out of it.
INLINE void transfer(const Loop *loop, const Cursor *cursor, const i64 *start, i64 count,
                     bool gather) {
    i64 index[MAX_RANK], last = loop->rank - 1, length = loop->shape[last];
    for (i64 axis = 0; axis <= last; axis++) index[axis] = start[axis];
    for (char *buffer = cursor->buffer; count > 0;) {
        Patch patch = {element_at(loop, cursor, index), .rows = 1,
                       .length = min(count, length - index[last]), .stride = cursor->strides[last]};
        if (last > 0 && patch.length == length) {
            patch.rows = loop->shape[last - 1] - index[last - 1];
            if (patch.rows * length > count) patch.rows = count / length;
            patch.pitch = cursor->strides[last - 1];
            index[last - 1] += patch.rows - 1;
        }
        move_patch(patch, buffer, cursor->itemsize, gather);
        advance(loop, index, patch.length);
        count -= patch.rows * patch.length;
        buffer += patch.rows * patch.length * cursor->itemsize;
    }
}

static void gather(const Loop *loop, const Cursor *cursor, const i64 *start, i64 count) {
    transfer(loop, cursor, start, count, true);
}

static void scatter(const Loop *loop, const Cursor *cursor, const i64 *start, i64 count) {
    transfer(loop, cursor, start, count, false);
}

// Where the block lies in the array, if the Row can use it there.
INLINE char *in_place(const Loop *loop, const Cursor *cursor, const Block *block) {
    if (block->count < block->padded) return NULL;
    if (cursor->dense) return cursor->origin + block->position * cursor->itemsize;
    bool adjacent = block->in_one_row && cursor->strides[loop->rank - 1] == cursor->itemsize;
    return adjacent ? element_at(loop, cursor, block->index) : NULL;
}

INLINE const void *fetch(const Loop *loop, Cursor *cursor, const Block *block, i64 longest) {
    char *buffer = cursor->buffer, *at;
    i64 size = cursor->itemsize;
    if (cursor->period == 1) return buffer;
    if (cursor->period) return buffer + block->position % cursor->period * size;
    if ((at = in_place(loop, cursor, block))) return at;
    if (block->in_one_row && cursor->strides[loop->rank - 1] == 0) {
        at = element_at(loop, cursor, block->index);
        if (cursor->repeating != at) repeat(buffer, at, longest, size);
        cursor->repeating = at;
        return buffer;
    }
    gather(loop, cursor, block->index, block->count);
    // Spare lanes repeat a real element, which is harmless to any formula that the call passed.
    if (block->count < block->padded)
        repeat(buffer + block->count * size, buffer, block->padded - block->count, size);
    cursor->repeating = NULL;
    return buffer;
}

INLINE Cursor open_cursor(const Loop *loop, i64 array, char *buffer) {
    Cursor cursor = {array ? (char *)loop->operands[array - 1] : loop->result,
                     loop->strides + array * loop->rank, loop->itemsizes[array],
                     .dense = true, .period = 1, .buffer = buffer};
    for (i64 axis = loop->rank - 1, span = 1; axis >= 0; span *= loop->shape[axis--]) {
        cursor.dense &= cursor.strides[axis] == span * cursor.itemsize;
        if (cursor.strides[axis]) cursor.period = span * loop->shape[axis];
    }
    if (cursor.period == loop->count || cursor.period * cursor.itemsize > PERIOD_BYTES)
        cursor.period = 0;
    return cursor;
}

// Fills the buffer with periods, enough for a block that starts anywhere in the first.
static void lay_out_periods(const Loop *loop, const Cursor *cursor, i64 longest) {
    static const i64 start[MAX_RANK];
    i64 size = cursor->itemsize, wanted = (cursor->period - 1 + longest) * size;
    if (cursor->period == 1) {
        repeat(cursor->buffer, cursor->origin, longest, size);
        return;
    }
    gather(loop, cursor, start, cursor->period);
    for (i64 filled = cursor->period * size; filled < wanted; filled *= 2)
        memcpy(cursor->buffer + filled, cursor->buffer, min(filled, wanted - filled));
}

// Runs along a row whose operands each lie adjacent or stay put, so that the buffers of the latter
// can be short and are filled only once.
INLINE void sweep(const Loop *loop, const Cursor *cursors, char *result, const void **operands,
                  i64 count, i64 piece, bool streaming) {
    for (; count > 0; count -= piece, result += piece * cursors[0].itemsize) {
        ((Row)loop->row)(min(count, piece), result, operands, streaming);
        for (i64 k = 0; k < loop->operand_count; k++)
            operands[k] = (char *)operands[k] + piece * cursors[k + 1].strides[loop->rank - 1];
    }
}

static void walk(const Loop *loop, i64 begin, i64 end) {
    _Alignas(CACHE_LINE) char buffers[ARRAYS][BLOCK_BYTES + PERIOD_BYTES + CACHE_LINE];
    Cursor cursors[ARRAYS], *output = &cursors[0];
    i64 arrays = 1 + loop->operand_count, narrowest = 8, widest = 1;
    i64 last = loop->rank - 1, length = loop->shape[last];
    bool all_dense = true, all_steady = true;
    for (i64 k = 0; k < arrays; k++) {
        cursors[k] = open_cursor(loop, k, buffers[k]);
        narrowest = min(narrowest, cursors[k].itemsize);
        widest = max(widest, cursors[k].itemsize);
        all_dense &= cursors[k].dense;
        i64 stride = cursors[k].strides[last];
        all_steady &= cursors[k].period <= 1 && (stride == 0 || stride == cursors[k].itemsize);
    }
    bool by_rows = last == 0 || length * widest > LONG_ROW_BYTES;
    bool sweeps = by_rows && all_steady;
    i64 room = (sweeps ? SWEEP_BYTES : BLOCK_BYTES) / widest, lanes = VECTOR_BYTES / narrowest;
    i64 longest = min(all_dense ? end : room, by_rows ? length : end);
    longest = (min(longest, end - begin) + lanes - 1) & -lanes;
    for (i64 k = 1; k < arrays; k++)
        if (cursors[k].period) lay_out_periods(loop, &cursors[k], longest);
    bool large = loop->count * output->itemsize >= STREAMING_BYTES && output->dense;

    Block block;
    block.in_one_row = by_rows;
    for (block.position = begin; block.position < end; block.position += block.count) {
        if (by_rows && block.position > begin) advance(loop, block.index, block.count);
        else
            for (i64 axis = last, rest = block.position; axis >= 0; rest /= loop->shape[axis--])
                block.index[axis] = rest % loop->shape[axis];
        i64 left = min(end - block.position, by_rows ? length - block.index[last] : longest);
        block.count = left > lanes ? min(left, longest) & -lanes : left;
        block.padded = max(block.count, lanes);

        const void *operands[MAX_OPERANDS];
        for (i64 k = 1; k < arrays; k++)
            operands[k - 1] = fetch(loop, &cursors[k], &block, longest);
        char *direct = in_place(loop, output, &block);
        bool streaming = large && direct && (uintptr_t)direct % VECTOR_BYTES == 0 &&
                         direct != operands[0];
        if (direct && sweeps) {
            block.count = left & -lanes;
            sweep(loop, cursors, direct, operands, block.count, longest, streaming);
            continue;
        }
        ((Row)loop->row)(block.padded, direct ? direct : output->buffer, operands, streaming);
        if (!direct) scatter(loop, output, block.index, block.count);
    }
    if (large) finish_streaming();
}

KERNEL(elementwise, Loop) {
    // Threads get equal numbers of equal grains, which matters when there are few.
    i64 grains = max(args->count / grain_for(args->cost), 1), threads = declops_team_size();
    if (grains > threads) grains -= grains % threads;
    PARALLEL_FOR(args->count, round_up(ceil_div(args->count, grains), CACHE_LINE), walk, args);
}
