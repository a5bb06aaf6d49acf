// Attention, without the matrix of all scores. The heads that share keys are taken together: the
// *rows* of such a group are its queries, by time and then by head.
#ifndef DECLOPS_ATTENTION_H
#define DECLOPS_ATTENTION_H

#include "../../common/stored.h"
#include "../gemm/gemm.h"

// The planner passes this as a list. Strides are those of the first axes; a last one has stride 1,
// except that the mask's may have 0.
typedef struct {
    i64 batch, groups, share, queries, keys, width, value_width;
    i64 is_causal, has_bool_mask, key_format, value_format;
    i64 q[3], k[3], v[3], y[3], mask[4];
    // If it `is_literal`, it does what softmax(scores) @ v does: a false mask puts `fill` in place
    // of the score, a masked NaN spreads, and a query with no key gives NaN.
    i64 is_literal;
    f64 fill;
} Problem;

// For the gradient, `y` receives that of q, and `grad` is laid out as the problem's y.
// `parts` is room for the partial results of pieces of the work, which are then merged.
ARGUMENTS(Attention, const T *q; const void *k; const void *v; const void *mask;
          const i64 *lengths; const T *grad; T *y; T *parts; i64 part_count; const f64 *scale;
          const i64 *problem);

INLINE const Problem *problem_of(const Attention *in) { return (const Problem *)in->problem; }
INLINE i64 rows_of(const Problem *p) { return p->queries * p->share; }

// The keys, or the values, of one group.
typedef struct {
    const char *data;
    i64 format, pitch, width;
} Table;

typedef struct {
    i64 sample, number, length;
    Table keys, values;
} Group;

INLINE Table table_at(const void *data, i64 format, const i64 strides[3], i64 width, Group group) {
    i64 first = group.sample * strides[0] + group.number * strides[1];
    return (Table){(const char *)data + bytes_of(format, first), format, strides[2], width};
}

INLINE Group group_at(const Attention *in, i64 index) {
    const Problem *p = problem_of(in);
    Group group = {.sample = index / p->groups, .number = index % p->groups};
    group.length = in->lengths ? in->lengths[group.sample] : p->keys;
    group.keys = table_at(in->k, p->key_format, p->k, p->width, group);
    group.values = table_at(in->v, p->value_format, p->v, p->value_width, group);
    return group;
}

// Where a row lies in each array, and how many keys it can see.
typedef struct {
    i64 q, y, mask, dense, visible;
} Query;

INLINE Query query_at(const Problem *p, const Group *group, i64 row) {
    i64 n = group->sample, time = row / p->share, head = group->number * p->share + row % p->share;
    return (Query){
        .q = n * p->q[0] + head * p->q[1] + time * p->q[2],
        .y = n * p->y[0] + head * p->y[1] + time * p->y[2],
        .mask = n * p->mask[0] + head * p->mask[1] + time * p->mask[2],
        .dense = ((n * p->groups * p->share + head) * p->queries + time) * p->width,
        .visible = max(group->length - (p->is_causal ? p->queries - 1 - time : 0), 0),
    };
}

// Rows in scratch memory are whole cache lines.
INLINE i64 padded(i64 width) { return round_up(width, PER_LINE); }

// Widens some rows of a table, and gives whether they are all finite.
bool TYPED(stage_rows)(T *to, Table table, i64 first, i64 count);

// The mask of a query, for a vector of keys, as a term of the scores.
INLINE Vec mask_at(const Attention *in, Query query, i64 key, i64 left) {
    const Problem *p = problem_of(in);
    if (!p->has_bool_mask) {
        const T *mask = (const T *)in->mask + query.mask;
        return p->mask[3] ? load_upto(mask + key, left, LOWEST) : splat(*mask);
    }
    const u8 *mask = (const u8 *)in->mask + query.mask;
    if (!p->mask[3]) return splat(*mask ? 0 : LOWEST);
    u8 end[LANES] = {0};
    mask = left < LANES ? memcpy(end, mask + key, left) : mask + key;
    return zero_unless(load_i8(mask) == 0, splat(LOWEST));
}

INLINE Vec masked(const Problem *p, Vec scores, Vec mask) {
    if (p->is_literal && !p->has_bool_mask) return scores + mask;
    return choose(mask == LOWEST, splat((T)p->fill), scores + mask);
}

// Weights are halved so many times that their total is at most 1. No sum of values then overflows.
INLINE Signed headroom_of(const Problem *p) { return 64 - __builtin_clzll(p->keys); }

// exp(score - peak) / 2^headroom, for a peak that may still be -inf. What would be subnormal is 0,
// since that is slow to multiply by.
INLINE Vec weight_of(Vec score, Vec peak, Signed headroom) {
    Vec x = score - zero_unless(peak != LOWEST, peak);
    ExpParts parts = exp_parts(x);
    Vec scale = power_of_two(parts.exponent - headroom);
    T least = (T)BY_PRECISION(-87, -708) + (T)0.7 * headroom;
    return zero_unless(~(x < least), mul_add(scale, parts.fraction, scale));
}

INLINE Vec reciprocal_of(const Problem *p, Vec total) {
    return p->is_literal ? 1 / total : zero_unless(total != 0, 1 / total);
}

#endif
