// Cutting a pooling into work for the threads: by rows, or by groups of transposed planes.
// Types: floats i64
#include "../../common/transposing.h"
#include "engine.h"

typedef struct {
    PoolingTask task;
    const Pooling *args;
    bool backward;
} Staging;

INLINE i64 rows_in_plane(const Pooling *args) {
    return axis_of(args, 0)->windows * axis_of(args, 1)->windows;
}

// The work of a row of windows, in the units of grain_for.
static i64 row_cost(const Pooling *args, i64 channels) {
    f64 cost = (f64)axis_of(args, 2)->windows * channels / 2;
    for (int k = 0; k < 3; k++) cost *= min(axis_of(args, k)->taps, axis_of(args, k)->length);
    return cost < 1e9 ? (i64)cost + 64 : 1000000000;
}

// The scratch memory holds two groups of images and two of the windows' results.
static void pool_groups(const Staging *staging, i64 begin, i64 end) {
    const Pooling *args = staging->args;
    const Axis *axes = axis_of(args, 0);
    const i64 pixels = position_count(axes), windows = window_count(axes), width = args->staged;
    T *x = declops_thread_scratch(), *grad_x = x + pixels * width;
    T *y = grad_x + pixels * width, *winners = y + windows * width;
    Pooling group = *args;
    group.x = x, group.operand = y, group.y = staging->backward ? grad_x : y;
    group.winners = args->winners ? winners : NULL, group.planes = 1;
    for (i64 first = begin * width; first < min(end * width, args->planes); first += width) {
        const i64 planes = min(width, args->planes - first);
        group.channels = planes;
        if (args->x) transpose_planes(x, args->x + first * pixels, planes, pixels);
        if (staging->backward) {
            transpose_planes(y, args->operand + first * windows, planes, windows);
            staging->task(&group, 0, axes[0].length);
            transpose_planes(args->y + first * pixels, grad_x, pixels, planes);
        } else {
            staging->task(&group, 0, rows_in_plane(args));
            transpose_planes(args->y + first * windows, y, windows, planes);
            if (args->winners)
                transpose_planes((T *)args->winners + first * windows, winners, windows, planes);
        }
    }
}

static void pool_staged(Staging staging) {
    const Pooling *args = staging.args;
    i64 grain = grain_for(rows_in_plane(args) * row_cost(args, args->staged));
    PARALLEL_FOR(ceil_div(args->planes, args->staged), grain, pool_groups, &staging);
}

void TYPED(pool_forward)(PoolingTask task, const Pooling *args) {
    i64 grain = grain_for(row_cost(args, args->channels));
    if (args->staged) pool_staged((Staging){task, args, false});
    else PARALLEL_FOR(args->planes * rows_in_plane(args), grain, task, args);
}

// Windows that straddle a cut are visited twice, so planes stay whole if there are enough.
void TYPED(pool_backward)(PoolingTask task, const Pooling *args) {
    const i64 size = axis_of(args, 0)->length, step = min(axis_of(args, 0)->stride, size);
    i64 grain = step * max(grain_for(2 * row_cost(args, args->channels)), ceil_div(size, 4 * step));
    if (args->planes >= 4 * declops_team_size()) grain = round_up(grain, size);
    if (args->staged) pool_staged((Staging){task, args, true});
    else PARALLEL_FOR(args->planes * size, grain, task, args);
}
