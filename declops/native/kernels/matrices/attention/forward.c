// Attention for many queries. The keys pass by in blocks, while each query keeps the peak of its
// scores so far, and the total of its weights and the sum of its values relative to that.
// Types: floats
#include "tiles.h"

// So many tiles of queries share each block of keys that is staged.
#define TILES 4
EXPORT(attention_forward, TILES);

typedef struct {
    Queries queries;
    T peaks[QUERIES], totals[QUERIES];
    T *panels, *sums;
} Running;

typedef struct {
    T *scores, *keys, *values;
    i64 first, count;
    bool is_finite;
} Block;

// Where values are not finite, a weight of 0 would not keep them from the queries that mask them.
static void add_visible(Running *state, const Block *block, i64 count, i64 width, i64 column,
                        Signed headroom) {
    Vec peak = load(state->peaks + column);
    for (i64 key = 0; key < count; key++) {
        const T *values = block->values + key * padded(width);
        Vec scores = load(block->scores + key * QUERIES + column);
        Vec weights = weight_of(scores, peak, headroom);
        for (i64 j = 0; j < width; j++) {
            T *sums = state->sums + j * QUERIES + column;
            store(sums, load(sums) + zero_unless(scores != LOWEST, weights * values[j]));
        }
    }
}

static void take_block(const Attention *in, Running *state, const Block *block) {
    const Problem *p = problem_of(in);
    const Queries *queries = &state->queries;
    const i64 count = min(block->count, most_visible(queries) - block->first);
    const Signed headroom = headroom_of(p);
    const bool by_key = !block->is_finite && !p->is_literal;
    const bool may_skip = block->is_finite || !p->is_literal;
    if (count <= 0 || (may_skip && TYPED(hides_all)(in, queries, block->first, count))) return;
    score(block->scores, block->keys, padded(p->width), count, p->width, state->panels, queries);
    TYPED(mask_tile)(block->scores, in, queries, block->first, count);
    for (i64 i = 0; i < queries->columns; i += LANES) {
        T *column = block->scores + i;
        Vec before = load(state->peaks + i), peak = peak_of(column, count, before);
        Vec decay = weight_of(before, peak, 0), total = splat(0);
        store(state->peaks + i, peak);
        if (block->first && any_lane(peak != before))
            for (i64 at = i; at < p->value_width * QUERIES; at += QUERIES)
                store(state->sums + at, load(state->sums + at) * decay);
        // While there is arithmetic to wait for, the results' places are fetched.
        for (i64 r = 0; block->first + count == most_visible(queries) && r < LANES; r++)
            for (i64 j = 0; j < p->value_width; j += PER_LINE)
                __builtin_prefetch(in->y + queries->at[i + r].y + j, 1);
        if (by_key) add_visible(state, block, count, p->value_width, i, headroom);
        for (T *at = column; at < column + count * QUERIES; at += QUERIES) {
            Vec weights = weight_of(load(at), peak, headroom);
            store(at, weights);
            total += weights;
        }
        store(state->totals + i, mul_add(load(state->totals + i), decay, total));
    }
    if (!by_key)
        add_weighted(state->sums, block->values, count, p->value_width, block->scores, queries);
}

static void begin_tile(const Attention *in, Running *state, const Group *group, i64 row) {
    const Problem *p = problem_of(in);
    TYPED(list_queries)(&state->queries, p, group, row);
    TYPED(pack_queries)(state->panels, &state->queries, in->q, true, p->width, (T)*in->scale);
    memset(state->sums, 0, p->value_width * QUERIES * sizeof(T));
    for (i64 i = 0; i < QUERIES; i++) state->peaks[i] = LOWEST, state->totals[i] = 0;
}

static void end_tile(const Attention *in, Running *state) {
    const Problem *p = problem_of(in);
    for (i64 i = 0; i < QUERIES; i += LANES)
        store(state->totals + i, reciprocal_of(p, load(state->totals + i)));
    TYPED(unpack_queries)(in->y, &state->queries, state->sums, true, p->value_width, state->totals);
}

typedef struct {
    const Attention *in;
    i64 tiles;  // in an item
} Job;

static void attend_items(const Job *job, i64 item, i64 end) {
    const Attention *in = job->in;
    const Problem *p = problem_of(in);
    THREAD_BUFFER(Running, states, TILES);
    Block block = {.scores = declops_thread_scratch()};
    block.keys = block.scores + KEYS * QUERIES, block.values = block.keys + KEYS * padded(p->width);
    for (i64 t = 0; t < TILES; t++) {
        states[t].panels = block.values + KEYS * padded(p->value_width) +
                           t * QUERIES * (p->width + p->value_width);
        states[t].sums = states[t].panels + QUERIES * p->width;
    }
    for (i64 rows = job->tiles * QUERIES, items = ceil_div(rows_of(p), rows); item < end; item++) {
        // The last queries see the most keys, so they go first.
        Group group = group_at(in, item / items);
        i64 row = (items - 1 - item % items) * rows, size = key_block(&group);
        i64 tiles = min(job->tiles, ceil_div(rows_of(p) - row, QUERIES));
        for (i64 t = 0; t < tiles; t++) begin_tile(in, states + t, &group, row + t * QUERIES);
        i64 visible = most_visible(&states[tiles - 1].queries);
        for (block.first = 0; block.first < visible; block.first += size) {
            i64 count = block.count = min(size, group.length - block.first);
            block.is_finite = TYPED(stage_rows)(block.keys, group.keys, block.first, count);
            block.is_finite &= TYPED(stage_rows)(block.values, group.values, block.first, count);
            for (i64 t = 0; t < tiles; t++) take_block(in, states + t, &block);
        }
        for (i64 t = 0; t < tiles; t++) end_tile(in, states + t);
    }
}

KERNEL(attention, Attention) {
    const Problem *p = problem_of(args);
    i64 groups = p->batch * p->groups, tiles = ceil_div(rows_of(p), QUERIES);
    Job job = {args, max(min(TILES, groups * tiles / (8 * declops_team_size())), 1)};
    job.tiles = ceil_div(tiles, ceil_div(tiles, job.tiles));
    i64 cost = min(job.tiles * QUERIES, rows_of(p)) * p->keys * (p->width + p->value_width) / 8;
    PARALLEL_FOR(groups * ceil_div(tiles, job.tiles), grain_for(cost), attend_items, &job);
}
