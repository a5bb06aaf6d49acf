// The one strided, broadcasting loop. Where the elements of each row are adjacent or all alike, a
// formula runs along the rows in place. Otherwise it gets chunks, through small buffers.
// Types: u8
#include <declops/formula.h>

#include "cursors.h"

#define ARRAYS (1 + MAX_OPERANDS)
// A row this long is worth a first, short chunk that aligns the rest of its results.
#define ALIGNED_ROW_BYTES 8192
// Ragged rows are taken this much at a time, so that their ends are still in the first cache.
#define BATCH_BYTES 8192

EXPORT(target, VECTOR_BYTES);

// Array 0 is the result. `strides` is [array][axis], in bytes; `cost` is that of one element.
// With `shifts`, an array may have a number of bytes by which this run moves it.
ARGUMENTS(Loop, void *result; const void *const *operands; i64 operand_count;
          const i64 *itemsizes; i64 rank; const i64 *shape; const i64 *strides; i64 count;
          i64 formula; i64 cost; const i64 *const *shifts; i64 is_copy);

typedef struct {
    const Loop *loop;
    Cursor cursors[ARRAYS];
    i64 lanes;      // in a vector of the narrowest type
    i64 room;       // in a chunk's buffer for the widest
    bool is_large;  // enough to stream the result
} Walk;

// The elements that one call of the formula covers.
typedef struct {
    i64 position;
    i64 count;
    i64 padded;  // the count, rounded up to whole vectors
    bool in_one_row;
    i64 index[MAX_RANK];
} Chunk;

// Where the chunk lies in the array, if the formula can use it there.
INLINE char *in_place(const Loop *loop, const Cursor *cursor, const Chunk *chunk) {
    if (chunk->count < chunk->padded) return NULL;
    if (cursor->dense) return cursor->origin + chunk->position * cursor->itemsize;
    bool adjacent = chunk->in_one_row && cursor->strides[loop->rank - 1] == cursor->itemsize;
    return adjacent ? element_at(cursor, chunk->index) : NULL;
}

INLINE FormulaArray fetch(const Loop *loop, const Cursor *cursor, const Chunk *chunk) {
    char *buffer = cursor->buffer, *at;
    i64 size = cursor->itemsize;
    if (cursor->period == 1) return (FormulaArray){buffer, .step = 0};
    if (cursor->period)
        return (FormulaArray){buffer + chunk->position % cursor->period * size, .step = 1};
    if ((at = in_place(loop, cursor, chunk))) return (FormulaArray){at, .step = 1};
    gather(cursor, chunk->index, chunk->count, chunk->padded);
    return (FormulaArray){buffer, .step = 1};
}

INLINE Cursor open_cursor(const Loop *loop, i64 array, char *buffer) {
    char *origin = array ? (char *)loop->operands[array - 1] : loop->result;
    if (loop->shifts && loop->shifts[array]) origin += *loop->shifts[array];
    return classified((Cursor){origin, loop->itemsizes[array], loop->rank, loop->shape,
                               loop->strides + array * loop->rank, .buffer = buffer});
}

INLINE bool can_stream(const Walk *walk, const FormulaArray *arrays) {
    return walk->is_large && (uintptr_t)arrays[0].at % VECTOR_BYTES == 0 &&
           arrays[0].pitch % VECTOR_BYTES == 0 && arrays[0].at != arrays[1].at;
}

// Each of the next two computes some of the `left` elements from the chunk's start on.

static void run_chunk(const Walk *walk, Chunk *chunk, i64 left) {
    const Loop *loop = walk->loop;
    const Cursor *output = walk->cursors;
    chunk->count = left > walk->lanes ? min(left, walk->room) & -walk->lanes : left;
    chunk->padded = max(chunk->count, walk->lanes);
    char *direct = in_place(loop, output, chunk);
    FormulaArray arrays[ARRAYS];
    arrays[0] = (FormulaArray){direct ?: output->buffer, .step = 1};
    for (i64 k = 1; k <= loop->operand_count; k++) arrays[k] = fetch(loop, output + k, chunk);
    ((FormulaRows)loop->formula)(1, chunk->padded, arrays, direct && can_stream(walk, arrays));
    if (!direct) scatter(output, chunk->index, chunk->count);
}

// Runs the last whole vector of each row into a buffer. It overlaps the rest, and so comes first,
// in case the result is an operand too.
INLINE void run_row_ends(const Walk *walk, const FormulaArray *arrays, i64 rows, i64 length) {
    const Cursor *cursors = walk->cursors;
    FormulaArray ends[ARRAYS];
    ends[0] = (FormulaArray){cursors[0].buffer, 1, walk->lanes * cursors[0].itemsize};
    for (i64 k = 1; k <= walk->loop->operand_count; k++) {
        ends[k] = arrays[k];
        ends[k].at += (length - walk->lanes) * ends[k].step * cursors[k].itemsize;
    }
    ((FormulaRows)walk->loop->formula)(rows, walk->lanes, ends, false);
}

static void run_rows(const Walk *walk, Chunk *chunk, i64 left, i64 length) {
    const Loop *loop = walk->loop;
    const i64 last = loop->rank - 1, lanes = walk->lanes, size = walk->cursors[0].itemsize;
    bool is_ragged = length & (lanes - 1);
    i64 rows = 1;
    if (last > 0 && length == loop->shape[last]) {
        rows = min(loop->shape[last - 1] - chunk->index[last - 1], left / length);
        rows = min(rows, walk->room / lanes);
        if (is_ragged) rows = min(rows, ceil_div(BATCH_BYTES, length * size));
    }
    FormulaArray arrays[ARRAYS];
    for (i64 k = 0; k <= loop->operand_count; k++) {
        const Cursor *cursor = &walk->cursors[k];
        Patch patch = {element_at(cursor, chunk->index), rows,
                       .pitch = rows > 1 ? cursor->strides[last - 1] : 0, .length = lanes};
        if (cursor->strides[last]) arrays[k] = (FormulaArray){patch.at, 1, patch.pitch};
        else if (cursor->period) arrays[k] = (FormulaArray){cursor->buffer, 0, 0};
        else {
            spread(patch, cursor->buffer, cursor->itemsize);
            arrays[k] = (FormulaArray){cursor->buffer, 0, lanes * cursor->itemsize};
        }
    }
    if (is_ragged) run_row_ends(walk, arrays, rows, length);
    ((FormulaRows)loop->formula)(rows, length & -lanes, arrays, can_stream(walk, arrays));
    Patch ends = {arrays[0].at + (length - lanes) * size, rows, arrays[0].pitch, lanes, size};
    if (is_ragged) move_pieces(ends, walk->cursors[0].buffer, size, false, VECTOR_BYTES);
    chunk->count = rows * length;
}

// Rows of many vectors are quicker to run in place than to copy into chunks. But where chunks
// need no copy either, as beside a short row that repeats, they are spared the rows' ends.
INLINE bool goes_by_rows(const Walk *walk) {
    const Loop *loop = walk->loop;
    bool needs_copies = false;
    for (i64 k = 0; k <= loop->operand_count; k++) {
        const Cursor *cursor = &walk->cursors[k];
        i64 stride = cursor->strides[loop->rank - 1];
        if (stride && stride != cursor->itemsize) return false;
        needs_copies |= !cursor->dense && !cursor->period;
    }
    bool has_long_rows = loop->shape[loop->rank - 1] >= 14 * walk->lanes;
    return loop->rank == 1 || (needs_copies && has_long_rows);
}

// How many elements of a long row come before the first aligned result.
INLINE i64 misalignment(const Walk *walk, const Chunk *chunk, i64 length) {
    const Cursor *output = walk->cursors;
    if (length * output->itemsize < ALIGNED_ROW_BYTES) return 0;
    uintptr_t address = (uintptr_t)element_at(output, chunk->index);
    return -address % VECTOR_BYTES / output->itemsize;
}

static void walk_range(const Loop *loop, i64 begin, i64 end) {
    THREAD_BUFFER(char[BUFFER_BYTES], buffers, ARRAYS);
    i64 last = loop->rank - 1, length = loop->shape[last];
    Walk walk;
    walk.loop = loop;
    walk.cursors[0] = open_cursor(loop, 0, buffers[0]);
    walk.is_large = loop->count * loop->itemsizes[0] >= STREAMING_BYTES && walk.cursors[0].dense;
    i64 narrowest = loop->itemsizes[0], widest = narrowest;
    for (i64 k = 1; k <= loop->operand_count; k++) {
        walk.cursors[k] = open_cursor(loop, k, buffers[k]);
        narrowest = min(narrowest, loop->itemsizes[k]), widest = max(widest, loop->itemsizes[k]);
    }
    walk.lanes = VECTOR_BYTES / narrowest, walk.room = CHUNK_BYTES / widest;
    bool by_rows = goes_by_rows(&walk);
    for (Cursor *cursor = walk.cursors + 1; cursor <= walk.cursors + loop->operand_count; cursor++)
        if (cursor->period == 1)
            repeat(cursor->buffer, cursor->origin, walk.lanes, cursor->itemsize);
        else if (by_rows) cursor->period = 0;
        else if (cursor->period)
            lay_out_periods(cursor, round_up(min(walk.room, end - begin), walk.lanes));

    Chunk chunk;
    chunk.in_one_row = by_rows || last == 0 || length * widest > LONG_ROW_BYTES;
    for (chunk.position = begin; chunk.position < end; chunk.position += chunk.count) {
        i64 left = end - chunk.position;
        locate(walk.cursors, chunk.position, chunk.index);
        i64 ahead = chunk.in_one_row ? min(left, length - chunk.index[last]) : left;
        if (by_rows) ahead = misalignment(&walk, &chunk, ahead) ?: ahead;
        if (by_rows && ahead >= walk.lanes) run_rows(&walk, &chunk, left, ahead);
        else run_chunk(&walk, &chunk, ahead);
    }
    if (walk.is_large) finish_streaming();
}

// A copy needs no buffer between gathering and the formula. Only a repeated element is spread past
// the end of its run, and only long rows are streamed.
INLINE bool gathers_into_result(const Loop *loop) {
    if (!loop->is_copy) return false;
    Cursor output = open_cursor(loop, 0, NULL), input = open_cursor(loop, 1, NULL);
    i64 last = loop->rank - 1, stride = input.strides[last];
    bool has_long_rows = stride == input.itemsize && loop->shape[last] * stride > LONG_ROW_BYTES;
    return output.dense && !input.dense && !input.period && stride && !has_long_rows;
}

static void gather_range(const Loop *loop, i64 begin, i64 end) {
    Cursor input = open_cursor(loop, 1, open_cursor(loop, 0, NULL).origin);
    i64 index[MAX_RANK];
    input.buffer += begin * input.itemsize;
    locate(&input, begin, index);
    gather(&input, index, end - begin, 0);
}

KERNEL(elementwise, Loop) {
    // Threads get equal numbers of equal grains, which matters when there are few.
    i64 grains = max(args->count / grain_for(args->cost), 1), threads = declops_team_size();
    if (grains > threads) grains -= grains % threads;
    i64 grain = round_up(ceil_div(args->count, grains), CACHE_LINE);
    if (gathers_into_result(args)) PARALLEL_FOR(args->count, grain, gather_range, args);
    else PARALLEL_FOR(args->count, grain, walk_range, args);
}
