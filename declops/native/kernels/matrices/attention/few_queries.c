// Attention for a few queries over many keys, as when text is generated. The keys are cut into
// chunks for the threads, and read once, in place. A part has, for each row, the sum of a chunk's
// values, its peak and its total.
// Types: floats
#include "attention.h"

#define FEW_ROWS (LANES < 8 ? 4 : LANES - 1)
#define CHUNK 256
#define BLOCK 16  // of keys, while the next such is fetched
EXPORT(attention_few, FEW_ROWS, CHUNK, BLOCK);

INLINE T *part_at(const Attention *in, i64 group, i64 chunk) {
    const Problem *p = problem_of(in);
    return in->parts + (group * in->part_count + chunk) * rows_of(p) * (p->value_width + 2);
}

// In place if they are not narrow.
INLINE Matrix rows_from(Table table, i64 first, i64 count, T *room) {
    if (table.format == PLAIN)
        return (Matrix){(const T *)table.data + first * table.pitch, table.pitch, 1};
    TYPED(stage_rows)(room, table, first, count);
    return (Matrix){room, padded(table.width), 1};
}

#define AHEAD 12  // keys
#define EACH_KEY UNROLL for (int j = 0; j < 4; j++)

// The scores of `rows` queries for four keys.
INLINE void score_tile(const int rows, T *scores, const T *q, Matrix keys, i64 count, i64 width) {
    Vec sums[2][4] = {0};
    const T *from[4];
    EACH_KEY from[j] = keys.data + min(j, count - 1) * keys.row_stride;
    for (i64 k = 0; k < width; k += LANES) EACH_KEY {
        __builtin_prefetch(from[j] + AHEAD * keys.row_stride + k);
        Vec key = load_upto(from[j] + k, width - k, 0);
        UNROLL for (int i = 0; i < rows; i++)
            sums[i][j] = mul_add(load(q + i * padded(width) + k), key, sums[i][j]);
    }
    UNROLL for (int i = 0; i < rows; i++) EACH_KEY scores[i * CHUNK + j] = lane_sum(sums[i][j])[0];
}

static void score_keys(T *scores, const T *q, i64 rows, Matrix keys, i64 count, i64 width) {
    for (i64 key = 0; key < count; key += 4)
        for (i64 i = 0; i < rows; i += 2) {
            T *to = scores + i * CHUNK + key;
            Matrix next = matrix_from(keys, key, 0);
            if (i + 1 < rows) score_tile(2, to, q + i * padded(width), next, count - key, width);
            else score_tile(1, to, q + i * padded(width), next, count - key, width);
        }
}

// Fills in the peak and the total of a row's part, and gives whether any key is masked.
static bool weigh(const Attention *in, Query query, i64 first, i64 count, T *scores, T *weights,
                  T *part) {
    const Problem *p = problem_of(in);
    Vec peak = splat(LOWEST), total = splat(0);
    Mask is_masked = {0};
    for (i64 j = 0; j < count; j += LANES) {
        Vec own = load(scores + j);
        if (in->mask) own = masked(p, own, mask_at(in, query, first + j, count - j));
        i64 visible = max(min(query.visible - first - j, LANES), 0);
        own = choose(first_lanes(visible), own, splat(LOWEST));
        is_masked |= (own == LOWEST) & first_lanes(min(count - j, LANES));
        peak = at_least(peak, own);
        store(scores + j, own);
    }
    peak = lane_maximum(peak);
    for (i64 j = 0; j < count; j += LANES) {
        store(weights + j, weight_of(load(scores + j), peak, headroom_of(p)));
        total += load(weights + j);
    }
    part[p->value_width] = peak[0], part[p->value_width + 1] = lane_sum(total)[0];
    return any_lane(is_masked);
}

// Key by key, so that a masked one is left out even if it is not finite.
static void add_visible(T *sums, const T *scores, const T *weights, Matrix values, i64 count,
                        i64 width) {
    for (i64 key = 0; key < count; key++)
        for (i64 j = 0; scores[key] != LOWEST && j < width; j += LANES) {
            Vec value = load_upto(values.data + key * values.row_stride + j, width - j, 0);
            Vec sum = mul_add(splat(weights[key]), value, load_upto(sums + j, width - j, 0));
            store_upto(sums + j, width - j, sum);
        }
}

static void attend_chunk(const Attention *in, const Group *group, i64 first, T *part) {
    const Problem *p = problem_of(in);
    const i64 rows = rows_of(p), count = min(CHUNK, group->length - first);
    const i64 width = p->value_width, pitch = width + 2;
    T *scores = declops_thread_scratch(), *weights = scores + rows * CHUNK;
    T *q = weights + rows * CHUNK, *room = q + rows * padded(p->width);
    for (i64 i = 0; i < rows; i++)
        for (i64 j = 0, at = query_at(p, group, i).q; j < p->width; j += LANES)
            store(q + i * padded(p->width) + j,
                  load_upto(in->q + at + j, p->width - j, 0) * (T)*in->scale);
    for (i64 key = 0; key < count; key += BLOCK) {
        i64 keys = min(BLOCK, count - key);
        Matrix block = rows_from(group->keys, first + key, keys, room);
        score_keys(scores + key, q, rows, block, keys, p->width);
    }
    // The GEMM reads whole vectors, and would spread a masked value that is not finite.
    bool by_key = width % LANES;
    for (i64 i = 0; i < rows; i++) {
        bool has_masked = weigh(in, query_at(p, group, i), first, count, scores + i * CHUNK,
                                weights + i * CHUNK, part + i * pitch);
        by_key |= has_masked && !p->is_literal;
        memset(part + i * pitch, 0, width * sizeof(T));
    }
    const T *marks = p->is_literal ? weights : scores;  // no weight is -inf, so none is left out
    for (i64 key = 0; key < count; key += BLOCK) {
        i64 keys = min(BLOCK, count - key);
        Matrix values = rows_from(group->values, first + key, keys, room);
        for (i64 later = BLOCK; later < 2 * BLOCK; later++)
            for (i64 j = 0; j < width; j += PER_LINE)
                __builtin_prefetch(values.data + later * values.row_stride + j);
        Strip top = {{weights + key, CHUNK, 1}, {values.data, values.row_stride, PANEL}, keys,
                     width, .c = part, .c_stride = pitch, .accumulates = true};
        if (!by_key) TYPED(multiply_strips)(&top, rows);
        for (i64 i = 0; by_key && i < rows; i++)
            add_visible(part + i * pitch, marks + i * CHUNK + key, weights + i * CHUNK + key,
                        values, keys, width);
    }
}

typedef struct {
    const Attention *in;
    i64 chunks;  // that the longest sample has
} Job;

static void attend_chunks(const Job *job, i64 item, i64 end) {
    for (; item < end; item++) {
        i64 index = item / job->chunks, chunk = item % job->chunks;
        Group group = group_at(job->in, index);
        if (chunk * CHUNK < group.length)
            attend_chunk(job->in, &group, chunk * CHUNK, part_at(job->in, index, chunk));
    }
}

static void merge_rows(const Attention *in, i64 item, i64 end) {
    const Problem *p = problem_of(in);
    for (const i64 width = p->value_width, stride = rows_of(p) * (width + 2); item < end; item++) {
        Group group = group_at(in, item / rows_of(p));
        const T *first = part_at(in, item / rows_of(p), 0) + item % rows_of(p) * (width + 2);
        const T *last = first + ceil_div(group.length, CHUNK) * stride;
        T *y = memset(in->y + query_at(p, &group, item % rows_of(p)).y, 0, width * sizeof(T));
        Vec peak = splat(LOWEST), total = splat(0);
        for (const T *part = first; part < last; part += stride)
            peak = at_least(peak, splat(part[width]));
        for (const T *part = first; part < last; part += stride) {
            Vec decay = weight_of(splat(part[width]), peak, 0);
            total += decay * part[width + 1];
            for (i64 j = 0; j < width; j++) y[j] += decay[0] * part[j];
        }
        T factor = reciprocal_of(p, total)[0];
        for (i64 j = 0; j < width; j++) y[j] *= factor;
    }
}

KERNEL(attention_by_chunks, Attention) {
    const Problem *p = problem_of(args);
    i64 groups = p->batch * p->groups, longest = args->lengths ? 0 : p->keys;
    for (i64 n = 0; args->lengths && n < p->batch; n++) longest = max(longest, args->lengths[n]);
    Job job = {args, ceil_div(longest, CHUNK)};
    i64 cost = min(longest, CHUNK) * (p->width + p->value_width);
    PARALLEL_FOR(groups * job.chunks, grain_for(cost), attend_chunks, &job);
    cost = (job.chunks + 1) * p->value_width;
    PARALLEL_FOR(groups * rows_of(p), grain_for(cost), merge_rows, args);
}
