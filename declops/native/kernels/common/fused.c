// Many formulas, and the reductions of their results, in one pass over chunks that stay in the
// first cache. `planning/fusion.py` writes the program.
//
// A value lies in a slot. In order, the slots are the arrays that are loaded, those that are
// stored, a tile for each reduction, and the registers. The elements are cut into items, each of
// which holds whole pieces of every reduction. Its own kernel then reduces the tile, as it would
// the array.
// Types: u8
#include <declops/formula.h>

#include "../reductions/pass.h"
#include "cursors.h"

// `walks` has, for each array, its itemsize, rank, shape and strides. `code` has, for each
// instruction, its formula, its number of operands, and the slots of its result and of those.
// The items are pieces of spans; with a `width`, they are strips of the rows of those pieces.
ARGUMENTS(Fused, const void *const *loads; void *const *stores; void *const *totals;
          const i64 *walks; const i64 *code; const i64 *reductions; i64 load_count; i64 store_count;
          i64 reduction_count; i64 slot_count; i64 instruction_count; i64 count; i64 span;
          i64 piece; i64 width; i64 strip; i64 tile_bytes; i64 room; i64 lanes; i64 cost;
          i64 streamed);

typedef struct {
    i64 kernel, itemsize, total_itemsize, reducer, plane, piece, width, part_stride;
    f64 divisor;
} Reduction;

typedef struct {
    _Alignas(CACHE_LINE) char buffer[BUFFER_BYTES];
    Cursor cursor;
    FormulaArray value;
    i64 index[MAX_RANK];  // of the chunk, in an array that is not dense
} Slot;

#define SLOT_BYTES sizeof(Slot)
EXPORT(fused, SLOT_BYTES, CHUNK_BYTES);

static void open_slots(const Fused *in, Slot *slots) {
    const i64 *walk = in->walks;
    for (i64 k = 0; k < in->slot_count; k++) {
        Slot *slot = slots + k;
        slot->value = (FormulaArray){slot->buffer, .step = 1};
        if (k >= in->load_count + in->store_count) continue;
        char *origin = k < in->load_count ? (char *)in->loads[k] : in->stores[k - in->load_count];
        i64 rank = walk[1];
        slot->cursor = examined(
            (Cursor){origin, walk[0], rank, walk + 2, walk + 2 + rank, .buffer = slot->buffer});
        walk += 2 + 2 * rank;
        if (slot->cursor.period)
            lay_out_periods(&slot->cursor, slot->cursor.period > 1 ? in->room : in->lanes);
        if (slot->cursor.period == 1) slot->value.step = 0;
    }
}

// The length of the chunk at `position`. It stops short of the end of any long row, so that only
// one vector has to be gathered across that end.
INLINE i64 next_chunk(const Fused *in, Slot *slots, i64 position, i64 left) {
    i64 count = left > in->lanes ? min(left, in->room) & -in->lanes : left;
    for (Slot *slot = slots; slot < slots + in->load_count + in->store_count; slot++) {
        const Cursor *cursor = &slot->cursor;
        if (cursor->dense || cursor->period) continue;
        locate(cursor, position, slot->index);
        i64 last = cursor->rank - 1, length = cursor->shape[last];
        i64 ahead = length - slot->index[last];
        if (length * cursor->itemsize > LONG_ROW_BYTES && ahead < count)
            count = min(count, max(ahead & -in->lanes, in->lanes));
    }
    return count;
}

INLINE void point_at_chunk(const Fused *in, Slot *slot, i64 position, i64 count, bool is_load) {
    const Cursor *cursor = &slot->cursor;
    i64 last = cursor->rank - 1, size = cursor->itemsize, stride = cursor->strides[last];
    if (cursor->period) {
        if (cursor->period > 1) slot->value.at = slot->buffer + position % cursor->period * size;
        return;
    }
    if (cursor->dense) slot->index[0] = position;
    bool in_one_row = count >= in->lanes && slot->index[last] + count <= cursor->shape[last];
    slot->value = (FormulaArray){slot->buffer, .step = !in_one_row || stride};
    char *first = element_at(cursor, slot->index);
    if (in_one_row && stride == size) slot->value.at = first;
    else if (!slot->value.step) repeat(slot->buffer, first, in->lanes, size);
    else if (is_load) gather(cursor, slot->index, count, in->lanes);
}

INLINE void run_code(const Fused *in, const Slot *slots, i64 padded) {
    const i64 *code = in->code;
    for (i64 k = 0; k < in->instruction_count; k++, code += 3 + code[1]) {
        FormulaArray arrays[1 + MAX_OPERANDS];
        for (i64 j = 0; j <= code[1]; j++) arrays[j] = slots[code[2 + j]].value;
        bool streams = (u64)(code[2] - in->load_count) < (u64)in->streamed &&
                       arrays[0].at != slots[code[2]].buffer &&
                       (uintptr_t)arrays[0].at % VECTOR_BYTES == 0;
        ((FormulaRows)code[0])(1, padded, arrays, streams);
    }
}

INLINE char *tile_of(const Fused *in, const Slot *slots, i64 reduction) {
    return (char *)(slots + in->slot_count) + reduction * in->tile_bytes;
}

// The elements from `position` up to `end`, which go to the tiles from `offset` on.
static void run_range(const Fused *in, Slot *slots, i64 position, i64 end, i64 offset) {
    const Reduction *reductions = (const Reduction *)in->reductions;
    Slot *stores = slots + in->load_count, *tiles = stores + in->store_count;
    for (i64 count; position < end; position += count, offset += count) {
        count = next_chunk(in, slots, position, end - position);
        for (Slot *slot = slots; slot < tiles; slot++)
            point_at_chunk(in, slot, position, count, slot < stores);
        for (i64 k = 0; k < in->reduction_count; k++)
            tiles[k].value.at = tile_of(in, slots, k) + offset * reductions[k].itemsize;
        run_code(in, slots, max(count, in->lanes));
        for (Slot *slot = stores; slot < tiles; slot++)
            if (slot->value.at == slot->buffer) scatter(&slot->cursor, slot->index, count);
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
        Pass pass = {(const T *)tile_of(in, slots, k), y, each.reducer,
                     ceil_div(length, each.plane), min(length, each.plane), each.piece,
                     each.width, each.divisor, each.part_stride};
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
    Slot *slots = declops_thread_scratch();
    open_slots(in, slots);
    for (i64 strips = strip_count(in), pieces = ceil_div(in->span, in->piece); item < end; item++) {
        i64 within = item / strips % pieces * in->piece;
        i64 start = item / strips / pieces * in->span + within;
        i64 length = min(in->piece, in->span - within), column = item % strips * in->strip;
        i64 columns = item % strips + 1 < strips ? in->strip : in->width - column;
        if (!in->width) run_range(in, slots, start, start + length, 0);
        for (i64 at = column, row = 0; in->width && at < length; at += in->width, row++)
            run_range(in, slots, start + at, start + at + columns, row * columns);
        reduce_tiles(in, slots, start, length, column, columns);
    }
    if (in->streamed) finish_streaming();
}

KERNEL(fused, Fused) {
    i64 items = args->count / args->span * ceil_div(args->span, args->piece) * strip_count(args);
    PARALLEL_FOR(items, grain_for(args->count / items * args->cost), run_items, args);
}
