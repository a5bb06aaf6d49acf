// The gradients of attention. A tile of queries keeps its scores against all keys, and those of its
// gradient against all values. So nothing is needed of the forward pass, and nothing is done twice.
//
//     p = softmax(q kᵀ)    dp = grad vᵀ    ds = p * (dp - sum(p * dp))
//     grad_v = pᵀ grad     grad_k = dsᵀ q  grad_q = ds k
//
// A group's tiles are dealt out to its parts, each of which sums its own [keys, grad_k | grad_v].
// Types: floats
#include "tiles.h"

typedef struct {
    Group group;
    Queries queries;
    T peaks[QUERIES], factors[QUERIES], means[QUERIES];
    T *scores, *changes;  // which become p and ds
    T *q_panels, *grad_panels, *q_rows, *grad_rows, *sums, *keys, *part;
} Frame;

static void open_frame(Frame *frame, const Problem *p) {
    frame->scores = declops_thread_scratch();
    frame->changes = frame->scores + QUERIES * p->keys;
    frame->q_panels = frame->changes + QUERIES * p->keys;
    frame->grad_panels = frame->q_panels + QUERIES * p->width;
    frame->q_rows = frame->grad_panels + QUERIES * p->value_width;
    frame->grad_rows = frame->q_rows + QUERIES * padded(p->width);
    frame->sums = frame->grad_rows + QUERIES * padded(p->value_width);
    frame->keys = frame->sums + QUERIES * p->width;
}

// An element that is not finite has made its own scores so. It must not reach masked ones by 0.
static void stage_finite(T *to, Table table, i64 first, i64 count) {
    if (TYPED(stage_rows)(to, table, first, count)) return;
    for (i64 row = 0; row < count; row++, to += padded(table.width))
        for (i64 j = 0; j < table.width; j++) to[j] = isfinite(to[j]) ? to[j] : 0;
}

static void begin_tile(const Attention *in, Frame *frame) {
    const Problem *p = problem_of(in);
    const Queries *queries = &frame->queries;
    TYPED(pack_queries)(frame->q_panels, queries, in->q, true, p->width, (T)*in->scale);
    TYPED(pack_queries)(frame->grad_panels, queries, in->grad, false, p->value_width, 1);
    for (i64 i = 0; i < queries->count; i++) {
        Table q = {(const char *)(in->q + queries->at[i].q), PLAIN, 0, p->width};
        Table grad = {(const char *)(in->grad + queries->at[i].y), PLAIN, 0, p->value_width};
        stage_finite(frame->q_rows + i * padded(p->width), q, 0, 1);
        TYPED(stage_rows)(frame->grad_rows + i * padded(p->value_width), grad, 0, 1);
    }
    memset(frame->sums, 0, QUERIES * p->width * sizeof(T));
    for (i64 i = 0; i < QUERIES; i++)
        frame->peaks[i] = LOWEST, frame->factors[i] = frame->means[i] = 0;
}

static void score_block(const Attention *in, Frame *frame, i64 first, i64 count) {
    const Table *keys = &frame->group.keys, *values = &frame->group.values;
    T *scores = frame->scores + first * QUERIES;
    score(scores, (const T *)keys->data + first * keys->pitch, keys->pitch, count, keys->width,
          frame->q_panels, &frame->queries);
    TYPED(mask_tile)(scores, in, &frame->queries, first, count);
    for (i64 i = 0; i < frame->queries.columns; i += LANES)
        store(frame->peaks + i, peak_of(scores + i, count, load(frame->peaks + i)));
    score(frame->changes + first * QUERIES, (const T *)values->data + first * values->pitch,
          values->pitch, count, values->width, frame->grad_panels, &frame->queries);
}

// A weight whose score is the mask's constant is marked by its sign, since it has no slope.
static void weigh_block(const Attention *in, Frame *frame, i64 first, i64 count) {
    const T fill = (T)problem_of(in)->fill;
    const Signed headroom = headroom_of(problem_of(in));
    for (i64 i = 0; i < frame->queries.columns; i += LANES) {
        Vec peak = load(frame->peaks + i), total = splat(0), mean = splat(0);
        T *scores = frame->scores + first * QUERIES + i;
        const T *changes = frame->changes + first * QUERIES + i;
        for (i64 at = 0; at < count * QUERIES; at += QUERIES) {
            Vec own = load(scores + at), weights = weight_of(own, peak, headroom);
            total += weights;
            mean += zero_unless(own != LOWEST, weights * load(changes + at));
            store(scores + at, choose((own == fill) | (own == LOWEST), -weights, weights));
        }
        store(frame->factors + i, load(frame->factors + i) + total);
        store(frame->means + i, load(frame->means + i) + mean);
    }
}

// c[count, width] += tile[count, queries] @ rows
static void add_to_keys(T *c, i64 pitch, const T *tile, i64 count, const T *rows, i64 width,
                        const Queries *queries) {
    Strip top = {{tile, QUERIES, 1}, {rows, padded(width), PANEL}, queries->count, width,
                 .c = c, .c_stride = pitch, .accumulates = true};
    TYPED(multiply_strips)(&top, count);
}

static void pass_back_block(const Attention *in, Frame *frame, i64 first, i64 count) {
    const Problem *p = problem_of(in);
    const Queries *queries = &frame->queries;
    T *scores = frame->scores + first * QUERIES, *changes = frame->changes + first * QUERIES;
    for (i64 at = 0; at < count * QUERIES; at += QUERIES)
        for (i64 i = 0; i < queries->columns; i += LANES) {
            Vec marked = load(scores + at + i);
            Vec weights = absolute(marked) * load(frame->factors + i);
            Vec excess = load(changes + at + i) - load(frame->means + i);
            Vec change = weights * excess * (T)*in->scale;
            store(scores + at + i, zero_unless(marked != 0, weights));
            store(changes + at + i, zero_unless(~(marked <= 0), change));
        }
    i64 pitch = p->width + p->value_width;
    T *grad_k = frame->part + first * pitch;
    add_to_keys(grad_k + p->width, pitch, scores, count, frame->grad_rows, p->value_width, queries);
    add_to_keys(grad_k, pitch, changes, count, frame->q_rows, p->width, queries);
    stage_finite(frame->keys, frame->group.keys, first, count);
    add_weighted(frame->sums, frame->keys, count, p->width, changes, queries);
}

static void each_block(const Attention *in, Frame *frame,
                       void take(const Attention *, Frame *, i64, i64)) {
    i64 visible = most_visible(&frame->queries), size = key_block(&frame->group);
    for (i64 first = 0; first < visible; first += size) {
        i64 count = min(size, visible - first);
        if (!TYPED(hides_all)(in, &frame->queries, first, count)) take(in, frame, first, count);
    }
}

static void pass_back_tile(const Attention *in, Frame *frame) {
    const Problem *p = problem_of(in);
    begin_tile(in, frame);
    each_block(in, frame, score_block);
    each_block(in, frame, weigh_block);
    for (i64 i = 0; i < QUERIES; i += LANES) {
        store(frame->factors + i, reciprocal_of(p, load(frame->factors + i)));
        store(frame->means + i, load(frame->means + i) * load(frame->factors + i));
    }
    each_block(in, frame, pass_back_block);
    for (i64 i = 0; i < QUERIES; i++) frame->factors[i] = 1;
    TYPED(unpack_queries)(in->y, &frame->queries, frame->sums, false, p->width, frame->factors);
}

static void pass_back_parts(const Attention *in, i64 item, i64 end) {
    const Problem *p = problem_of(in);
    THREAD_BUFFER(Frame, frame, 1);
    open_frame(frame, p);
    for (i64 size = p->keys * (p->width + p->value_width); item < end; item++) {
        frame->group = group_at(in, item / in->part_count);
        frame->part = memset(in->parts + item * size, 0, size * sizeof(T));
        for (i64 row = item % in->part_count * QUERIES; row < rows_of(p);
             row += in->part_count * QUERIES) {
            TYPED(list_queries)(&frame->queries, p, &frame->group, row);
            pass_back_tile(in, frame);
        }
    }
}

KERNEL(attention_bp, Attention) {
    const Problem *p = problem_of(args);
    i64 cost = rows_of(p) * p->keys * (p->width + p->value_width) / (4 * args->part_count);
    PARALLEL_FOR(p->batch * p->groups * args->part_count, grain_for(cost), pass_back_parts, args);
}
