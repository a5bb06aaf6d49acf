// What the two passes of an LSTM layer share: its sizes, and how threads divide its time loop.
//
// Either each thread runs the whole loop for its own samples and direction, or all take every step
// together, each with the slice of the weights that then stays in its cache. The bits are the same.
#ifndef DECLOPS_LSTM_SEQUENCE_H
#define DECLOPS_LSTM_SEQUENCE_H

#include <declops/vector_math.h>

#include "../weights.h"
#include "lockstep.h"

enum { INPUT, FORGET, CANDIDATE, OUTPUT, GATES };

// A planner passes this as a list of numbers.
typedef struct {
    i64 steps, batch, cells, outputs, directions;
    i64 starts_reversed;  // whether direction 0 runs from right to left; direction 1 always does
} Sizes;

// Some samples of one direction, at one step.
typedef struct {
    const void *args;
    Sizes size;
    const i64 *lengths;
    i64 direction, first, last;
    i64 time, before, after;        // a state's slot is `time` on its left, `time + 1` on its right
    i64 first_active, last_active;  // around the samples whose sequences reach `time`
    Member member;
} Moment;

INLINE bool is_active(const Moment *now, i64 sample) {
    return !now->lengths || now->time < now->lengths[sample];
}

INLINE bool is_reversed(const Moment *now) { return now->direction || now->size.starts_reversed; }

INLINE void go_to_step(Moment *now, i64 step) {
    bool reversed = is_reversed(now);
    now->time = reversed ? now->size.steps - 1 - step : step;
    now->before = now->time + reversed, now->after = now->time + !reversed;
    i64 first = now->first, last = now->last;
    while (first < last && !is_active(now, first)) first++;
    while (first < last && !is_active(now, last - 1)) last--;
    now->first_active = first, now->last_active = last;
}

// The number of a sample's row in an array [directions, slots, batch, ...].
INLINE i64 row_in(const Moment *now, i64 slots, i64 slot, i64 sample) {
    return (now->direction * slots + slot) * now->size.batch + sample;
}
INLINE i64 row_now(const Moment *now, i64 sample) {
    return row_in(now, now->size.steps, now->time, sample);
}

// sum + x * the peephole weights of a gate, if there are any. They are [3, cells], since the
// candidate has none.
INLINE Vec add_peephole(Vec sum, Vec x, const T *weights, i64 cells, int gate, i64 j, i64 left) {
    if (!weights) return sum;
    return mul_add(load_upto(weights + (gate - (gate > CANDIDATE)) * cells + j, left, 0), x, sum);
}

// A null `from` stands for zeros.
INLINE void copy_or_clear(T *to, const T *from, i64 count) {
    if (from) memcpy(to, from, count * sizeof(T));
    else memset(to, 0, count * sizeof(T));
}

// Copies the rows of these samples from [directions, batch, width], which may be null for zeros.
INLINE void read_state(const Moment *now, T *to, const T *state, i64 width) {
    const T *from = state ? state + row_in(now, 1, 0, now->first) * width : NULL;
    copy_or_clear(to + now->first * width, from, (now->last - now->first) * width);
}
INLINE void write_state(const Moment *now, T *state, const T *from, i64 width) {
    memcpy(state + row_in(now, 1, 0, now->first) * width, from + now->first * width,
           (now->last - now->first) * width * sizeof(T));
}

// c = a @ weights, in the rows of the active samples and in `columns` from `column` on.
// `a` is [batch, k] and `c` is [batch, n].
INLINE void multiply_active(const Moment *now, T *c, const T *a, i64 k, i64 n, const T *weights,
                            const i64 *numbers, i64 column, i64 columns) {
    const Layout *layout = (const Layout *)numbers;
    i64 rows = now->last_active - now->first_active;
    if (!rows) return;
    Matrix b = weights_of(weights, layout, now->direction, n);
    Product whole = {now->size.batch, n, k, {a, k, 1}, b, c, n, {0}};
    Product part = product_part(whole, &layout->blocking, now->first_active, rows, column, columns);
    multiply(&part, &layout->blocking);
}

INLINE void prefetch_range(const T *from, i64 count) {
    for (i64 j = 0; j < count; j += PER_LINE) __builtin_prefetch(from + j);
}

// Times are in cycles, roughly.
#define MEETING_TIME 1200
// What a team loses on each further sample, whose state its members pass between their caches.
#define SHARED_SAMPLE_TIME 1500
// For a member's part of a step this long, it pays to let the pool even out the load at each round.
#define LONG_STEP_TIME 200000

// Of a product with so many weights, which for few rows is that of reading them.
INLINE f64 product_time(i64 rows, f64 weights) {
    bool stay_cached = weights * sizeof(T) <= declops_l2_bytes() / 8 * 7;
    return weights / (2 * LANES) * (stay_cached ? max(rows, 2) : rows + 3);
}

INLINE i64 threads_for(f64 time) {
    return time < 2 * MEETING_TIME ? 1 : (i64)fmin(declops_team_size(), time / MEETING_TIME);
}

INLINE f64 step_weights(Sizes size) {
    return (f64)(size.outputs + 16) * GATES * size.cells;  // the gates cost as much as 16 rows
}

// One round of the team: `task` on ranges of `columns` that start at multiples of `unit`.
INLINE void share_columns(Moment *now, void (*task)(const Moment *, i64, i64), i64 columns,
                          i64 unit) {
    Member *member = &now->member;
    if (!member->pieces) {
        PARALLEL_FOR(columns, unit, task, now);
        return;
    }
    i64 share = round_up(ceil_div(columns, member->size), unit);
    for (i64 k = 0, index = member->own; k < member->size; k++) {
        if (take_or_await(member, index)) {
            i64 begin = index * share;
            if (begin < columns) task(now, begin, min(begin + share, columns));
            mark_done(member, index);
        }
        index = index + 1 < member->size ? index + 1 : 0;
    }
    member->round++;
}

typedef struct {
    Moment start;
    void (*run)(Moment *);
} Team;

static void join_team(const Team *team, i64 begin, i64 end) {
    (void)end;  // a member sees to every piece that nobody else does
    Moment now = team->start;
    now.member.own = begin;
    team->run(&now);
}

// Calls `run`, which does all its work through `share_columns`, on as many threads as pay.
static void run_as_team(Moment *now, void (*run)(Moment *)) {
    f64 time = product_time(now->last - now->first, step_weights(now->size));
    i64 size = min(min(threads_for(time), MAX_MEMBERS), max(1, now->size.cells / LANES));
    if (time > size * LONG_STEP_TIME) {
        run(now);
        return;
    }
    Piece pieces[MAX_MEMBERS];
    for (i64 k = 0; k < size; k++) {
        atomic_init(&pieces[k].claimed, 0);
        atomic_init(&pieces[k].done, 0);
    }
    Team team = {*now, run};
    team.start.member = (Member){.pieces = pieces, .size = size};
    PARALLEL_FOR(size, 1, join_team, &team);
}

typedef struct {
    Moment whole;
    i64 groups;
    void (*run)(Moment *);
} Schedule;

static void run_groups(const Schedule *schedule, i64 begin, i64 end) {
    for (i64 unit = begin; unit < end; unit++) {
        Moment now = schedule->whole;
        i64 group = unit % schedule->groups;
        now.direction = unit / schedule->groups;
        now.first = now.size.batch * group / schedule->groups;
        now.last = now.size.batch * (group + 1) / schedule->groups;
        schedule->run(&now);
    }
}

// Calls `run` for sets of samples that together cover the batch in each direction.
static void run_sequences(const void *args, const i64 *sizes, const i64 *lengths,
                          void (*run)(Moment *)) {
    Sizes size = *(const Sizes *)sizes;
    f64 weights = step_weights(size), step = product_time(size.batch, weights);
    i64 team = threads_for(step), threads = threads_for(step * size.steps * size.directions);
    i64 groups = min(size.batch, ceil_div(threads, size.directions));
    f64 meeting = team > 1 ? MEETING_TIME + SHARED_SAMPLE_TIME * (size.batch - 1.0) : 0;
    f64 together = product_time(size.batch, weights / team) + meeting;
    f64 apart = product_time(ceil_div(size.batch, groups), weights) *
                ceil_div(groups * size.directions, threads);

    Schedule schedule = {{.args = args, .size = size, .lengths = lengths}, groups, run};
    if (apart < together * size.directions) {
        PARALLEL_FOR(groups * size.directions, 1, run_groups, &schedule);
    } else {
        schedule.groups = 1;
        run_groups(&schedule, 0, size.directions);
    }
}

#endif
