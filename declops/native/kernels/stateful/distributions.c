// Random floats and masks. Element i depends only on the key and on i.
// Types: floats
#include <declops/formula.h>
#include <declops/philox.h>

#include "../common/stored.h"
#include "variates.h"

// Elements are drawn this many at a time, from bits that stay in the first cache.
#define CHUNK 1024

typedef enum { UNIFORM, NORMAL, EXPONENTIAL } Distribution;

// y = offset + scale * (a standard value); a uniform one is then kept from `low` to `high`.
ARGUMENTS(Draws, T *y; i64 count; const u64 *key; i64 distribution; const f64 *offset;
          const f64 *scale; const f64 *low; const f64 *high);

// The two of a pair are a whole number of vectors apart on every instruction set.
#define PAIR_DISTANCE 16

INLINE void draw_chunk(const Draws *in, T *y, const T *bits, i64 count) {
    const Vec offset = splat(*in->offset), scale = splat(*in->scale);
    const Vec low = splat(*in->low), high = splat(*in->high);
    for (i64 i = 0; i < count; i += LANES) {
        Bits own = (Bits)load(bits + i);
        if (in->distribution == UNIFORM) {  // halved by the planner, so that the span is finite
            Vec value = 2 * (offset + scale * fraction_of(own));
            store_upto(y + i, count - i, clamp(value, low, high));
        } else if (in->distribution == EXPONENTIAL) {
            store_upto(y + i, count - i, scale * exponential_of(own));
        } else if (!(i & PAIR_DISTANCE)) {
            Vec pair[2];
            normal_pair_of(own, (Bits)load(bits + i + PAIR_DISTANCE), pair);
            for (i64 k = 0, at = i; k < 2 && at < count; k++, at += PAIR_DISTANCE)
                store_upto(y + at, count - at, offset + scale * pair[k]);
        }
    }
}

static void draw_range(const Draws *args, i64 begin, i64 end) {
    Draws in = *args;
    for (_Alignas(CACHE_LINE) T bits[CHUNK]; begin < end; begin += CHUNK) {
        i64 count = min(CHUNK, end - begin), bytes = round_up(count, 2 * PAIR_DISTANCE) * sizeof(T);
        philox_fill(bits, bytes, in.key, begin * sizeof(T) / PHILOX_BLOCK_BYTES);
        draw_chunk(&in, in.y + begin, bits, count);
    }
}

KERNEL(draw, Draws) { PARALLEL_FOR(args->count, 4 * CHUNK, draw_range, args); }

// y = x / keep with probability `keep`, and else 0. Without x, y = 1 or 0.
ARGUMENTS(Dropout, const T *x; T *y; i64 count; const u64 *key; const f64 *keep);

// An element is kept if its 64 random bits are below keep * 2^64. The leading 16 nearly always
// decide that, so only they come from the stream; the rest come from a block of the element's own.
#define OWN_BLOCKS ((u64)1 << 63)

static bool wins_tie(const u64 *key, i64 position, u64 threshold) {
    u64 bits[PHILOX_BATCH_BYTES / sizeof(u64)];
    philox_fill(bits, sizeof(u64), key, OWN_BLOCKS + position);
    return bits[0] < threshold << 16;
}

static void drop_range(const Dropout *args, i64 begin, i64 end) {
    Dropout in = *args;
    const f64 keep = *in.keep;
    u64 threshold = keep < 1 ? keep * 0x1p64 : 0;
    Signed limit = keep * 0x1p16;
    for (_Alignas(CACHE_LINE) u16 leading[CHUNK]; begin < end; begin += CHUNK) {
        i64 count = min(CHUNK, end - begin);
        philox_fill(leading, count * sizeof(u16), in.key, begin * sizeof(u16) / PHILOX_BLOCK_BYTES);
        for (i64 i = 0, at = begin; i < count; i += LANES, at += LANES) {
            Mask bits = load_u16(leading + i), kept = bits < limit;
            if (__builtin_expect(any_lane(bits == limit), 0))
                for (int lane = 0; lane < LANES; lane++)
                    if (leading[i + lane] == limit && wins_tie(in.key, at + lane, threshold))
                        kept |= lane_numbers() == lane;
            Vec value = splat(1);
            if (in.x) {
                __builtin_prefetch(in.x + at + CHUNK);  // memory would idle while bits are made
                __builtin_prefetch(in.y + at + CHUNK, 1);
                value = load_upto(in.x + at, count - i, 0) / (T)keep;
            }
            store_upto(in.y + at, count - i, zero_unless(kept, value));
        }
    }
}

KERNEL(dropout, Dropout) { PARALLEL_FOR(args->count, 8 * CHUNK, drop_range, args); }

FORMULA(apply_mask, x, mask, keep) { return zero_unless(mask != 0, x / keep); }
