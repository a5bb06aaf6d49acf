// Many formulas, and the reductions of their results, in one pass over chunks that stay in the
// first cache. `planning/chains.py` writes the program.
//
// A value lies in a slot. In order, the slots are the arrays that are loaded, those that are
// stored, a tile for each reduction, and the registers. The elements are cut into items, each of
// which holds whole pieces of every reduction. Its own kernel then reduces the tile, as it would
// the array.
// Types: u8
#include <declops/formula.h>

#include "../reductions/pass.h"
#include "cursors.h"
#include "expressions.h"

// `walks` has, for each array, its itemsize, rank, shape and strides. `code` has, for each
// instruction, its formula, its number of operands, and the slots of its result and of those; or
// else its Expression, minus its number of terms, and those.
// Rows are aligned for the array `pivot`, unless that is negative.
// The items are pieces of spans; with a `width`, they are strips of the rows of those pieces.
ARGUMENTS(Fused, const void *const *loads; void *const *stores; void *const *totals;
          const i64 *walks; const i64 *code; const i64 *reductions; i64 load_count; i64 store_count;
          i64 reduction_count; i64 slot_count; i64 instruction_count; i64 count; i64 span;
          i64 piece; i64 width; i64 strip; i64 tile_bytes; i64 room; i64 lanes; i64 cost;
          i64 streamed; i64 pivot);

typedef struct {
    i64 kernel, itemsize, total_itemsize, reducer, plane, piece, width, part_stride, format;
    f64 divisor;
} Reduction;

typedef struct {
    _Alignas(CACHE_LINE) char buffer[BUFFER_BYTES];
    Cursor cursor;
    i64 position, index[MAX_RANK];  // of the chunk, in an array that is not dense
} Slot;

// A thread's scratch. After the slots come the tiles.
typedef struct {
    Slot *slots;
    FormulaArray *values;  // each slot's part of the chunk
    bool *streams;         // whether to `stream` to that
    bool may_repeat;       // whether an element may be computed twice
} Frame;

#define SLOT_BYTES (sizeof(Slot) + CACHE_LINE)
EXPORT(fused, SLOT_BYTES, CHUNK_BYTES, LONG_ROW_BYTES);

INLINE char *tile_of(const Fused *in, const Slot *slots, i64 reduction) {
    return (char *)slots + in->slot_count * SLOT_BYTES + reduction * in->tile_bytes;
}

static Frame open_frame(const Fused *in) {
    Slot *slots = declops_thread_scratch();
    FormulaArray *values = (FormulaArray *)(slots + in->slot_count);
    Frame frame = {slots, values, (bool *)(values + in->slot_count), !in->streamed};
    const i64 *walk = in->walks, arrays = in->load_count + in->store_count;
    for (i64 k = 0; k < in->slot_count; k++) {
        Slot *slot = slots + k;
        // The registers of a lone expression hold one block at a time, so its chunks can be long.
        bool is_local = k >= arrays + in->reduction_count && in->instruction_count == 1;
        values[k] = (FormulaArray){slot->buffer, .step = 1, .pitch = !is_local};
        frame.streams[k] = false;
        if (k >= arrays) continue;
        char *origin = k < in->load_count ? (char *)in->loads[k] : in->stores[k - in->load_count];
        i64 rank = walk[1];
        slot->cursor = classified(
            (Cursor){origin, walk[0], rank, walk + 2, walk + 2 + rank, .buffer = slot->buffer});
        walk += 2 + 2 * rank;
        locate(&slot->cursor, slot->position = 0, slot->index);
        for (i64 j = 0; k >= in->load_count && j < in->load_count; j++)
            frame.may_repeat &= origin != in->loads[j];
        if (slot->cursor.period)
            lay_out_periods(&slot->cursor, slot->cursor.period > 1 ? in->room : in->lanes);
        if (slot->cursor.period == 1) values[k].step = values[k].pitch = 0;
    }
    return frame;
}

// Mostly it is in the same row or starts the next, which needs no division.
INLINE void seek(Slot *slot, i64 position) {
    const Cursor *cursor = &slot->cursor;
    i64 last = cursor->rank - 1, distance = position - slot->position;
    if (distance >= 0 && slot->index[last] + distance <= cursor->shape[last])
        advance(cursor, slot->index, distance);
    else locate(cursor, position, slot->index);
    slot->position = position;
}

// The length of the chunk at `position`. It stops at the end of any long row. If it has to be whole
// vectors, it stops short of that, and one vector is gathered across the end.
INLINE i64 next_chunk(const Fused *in, Frame frame, i64 position, i64 left) {
    i64 count = min(left, in->room);
    for (Slot *slot = frame.slots; slot < frame.slots + in->load_count + in->store_count; slot++) {
        const Cursor *cursor = &slot->cursor;
        if (cursor->dense || cursor->period) continue;
        seek(slot, position);
        i64 last = cursor->rank - 1, length = cursor->shape[last];
        if (length * cursor->itemsize > LONG_ROW_BYTES)
            count = min(count, max(length - slot->index[last], in->lanes));
    }
    return frame.may_repeat || count < in->lanes ? count : count & -in->lanes;
}

INLINE void point_at_chunk(const Fused *in, Slot *slot, FormulaArray *value, i64 position,
                           i64 count, bool is_load) {
    const Cursor *cursor = &slot->cursor;
    i64 last = cursor->rank - 1, size = cursor->itemsize, stride = cursor->strides[last];
    if (cursor->period) {
        if (cursor->period > 1) value->at = slot->buffer + position % cursor->period * size;
        return;
    }
    if (cursor->dense) slot->index[0] = position;
    bool in_one_row = count >= in->lanes && slot->index[last] + count <= cursor->shape[last];
    char *first = element_at(cursor, slot->index);
    value->at = slot->buffer, value->step = value->pitch = !in_one_row || stride;
    if (in_one_row && stride == size) value->at = first;
    else if (!value->step) repeat(slot->buffer, first, in->lanes, size);
    else if (is_load) gather(cursor, slot->index, count, in->lanes);
}

// Gives the code that follows.
INLINE const i64 *run_expression(const i64 *code, Frame frame, i64 count, i64 head) {
    const Term *terms = (const Term *)(code + 2), *end = terms - code[1];
    ((Expression)code[0])(count, head, terms, end, frame.values, frame.streams);
    return (const i64 *)end;
}

INLINE void run_code(const Fused *in, Frame frame, i64 padded) {
    const i64 *code = in->code;
    for (i64 k = 0; k < in->instruction_count; k++) {
        if (code[1] < 0) {
            code = run_expression(code, frame, padded, -1);
            continue;
        }
        FormulaArray arrays[1 + MAX_OPERANDS];
        for (i64 j = 0; j <= code[1]; j++) arrays[j] = frame.values[code[2 + j]];
        ((FormulaRows)code[0])(1, padded, arrays, frame.streams[code[2]]);
        code += 3 + code[1];
    }
}

// Moves on in the arrays and the tiles. The registers hold nothing between two runs of the code.
INLINE void shift(const Fused *in, Frame frame, i64 distance) {
    const i64 tiles = in->load_count + in->store_count;
    for (i64 k = 0; k < tiles; k++)
        frame.values[k].at += distance * frame.values[k].step * frame.slots[k].cursor.itemsize;
    for (i64 k = 0; k < in->reduction_count; k++)
        frame.values[tiles + k].at += distance * ((const Reduction *)in->reductions)[k].itemsize;
}

// If elements may be computed twice, a first vector is run alone so that the rest is aligned for
// the pivot, and the last steps back to overlap its neighbour.
INLINE void run_chunk(const Fused *in, Frame frame, i64 count) {
    const i64 lanes = in->lanes;
    if (frame.may_repeat && count >= EXPRESSION_VECTORS * lanes) {
        i64 head = 0;
        if (in->pivot >= 0) {
            uintptr_t first = (uintptr_t)frame.values[in->pivot].at;
            head = -first % VECTOR_BYTES >> __builtin_ctz(frame.slots[in->pivot].cursor.itemsize);
        }
        if (in->instruction_count == 1 && in->code[1] < 0) {
            run_expression(in->code, frame, count, head);
            return;
        }
        if (head) run_code(in, frame, lanes), shift(in, frame, head), count -= head;
    }
    run_code(in, frame, max(count & -lanes, lanes));
    if (count > lanes && count & (lanes - 1))
        shift(in, frame, count - lanes), run_code(in, frame, lanes);
}

// The elements from `position` up to `end`, which go to the tiles from `offset` on.
static void run_range(const Fused *in, Frame frame, i64 position, i64 end, i64 offset) {
    const Reduction *reductions = (const Reduction *)in->reductions;
    const i64 stores = in->load_count, tiles = stores + in->store_count;
    Slot *slots = frame.slots;
    FormulaArray *values = frame.values;
    for (i64 count; position < end; position += count, offset += count) {
        count = next_chunk(in, frame, position, end - position);
        for (i64 k = 0; k < tiles; k++)
            point_at_chunk(in, slots + k, values + k, position, count, k < stores);
        for (i64 k = stores; k < stores + in->streamed; k++)
            frame.streams[k] =
                values[k].at != slots[k].buffer && (uintptr_t)values[k].at % VECTOR_BYTES == 0;
        for (i64 k = 0; k < in->reduction_count; k++)
            values[tiles + k].at = tile_of(in, slots, k) + offset * reductions[k].itemsize;
        run_chunk(in, frame, count);
        for (i64 k = stores; k < tiles; k++)  // those that went to a buffer, and not in place
            if ((uintptr_t)values[k].at - (uintptr_t)slots[k].buffer < BUFFER_BYTES)
                scatter(&slots[k].cursor, slots[k].index, count);
    }
}

// The tiles hold `length` elements from `start` on; with a `width`, only some of their columns.
static void reduce_tiles(const Fused *in, const Slot *slots, i64 start, i64 length, i64 column,
                         i64 columns) {
    for (i64 k = 0; k < in->reduction_count; k++) {
        Reduction each = ((const Reduction *)in->reductions)[k];
        i64 pieces = ceil_div(each.plane, each.piece);
        i64 piece = start / each.plane * pieces + start % each.plane / each.piece;
        char *y = (char *)in->totals[k] + (piece * each.width + column) * each.total_itemsize;
        Pass pass = {tile_of(in, slots, k), y, each.reducer,
                     ceil_div(length, each.plane), min(length, each.plane), each.piece,
                     each.width, each.divisor, each.part_stride, each.format};
        if (in->width) {
            pass.plane = length / in->width * columns;
            pass.piece = each.piece / in->width * columns;
            pass.width = columns;
        }
        ((void (*)(const Pass *))each.kernel)(&pass);
    }
}

// The last strip also takes what is left over.
INLINE i64 strip_count(const Fused *in) { return in->width ? in->width / in->strip : 1; }

static void run_items(const Fused *in, i64 item, i64 end) {
    Frame frame = open_frame(in);
    for (i64 strips = strip_count(in), pieces = ceil_div(in->span, in->piece); item < end; item++) {
        i64 within = item / strips % pieces * in->piece;
        i64 start = item / strips / pieces * in->span + within;
        i64 length = min(in->piece, in->span - within), column = item % strips * in->strip;
        i64 columns = item % strips + 1 < strips ? in->strip : in->width - column;
        if (!in->width) run_range(in, frame, start, start + length, 0);
        for (i64 at = column, row = 0; in->width && at < length; at += in->width, row++)
            run_range(in, frame, start + at, start + at + columns, row * columns);
        reduce_tiles(in, frame.slots, start, length, column, columns);
    }
    if (in->streamed) finish_streaming();
}

KERNEL(fused, Fused) {
    i64 items = args->count / args->span * ceil_div(args->span, args->piece) * strip_count(args);
    PARALLEL_FOR(items, grain_for(args->count / items * args->cost), run_items, args);
}
