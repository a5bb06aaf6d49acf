// Local response normalisation of rows, and its gradient. The arithmetic is in float64 for arrays
// of either float type, so that the squares of float32 cannot overflow.
// Types: f64
#include <declops/kernel.h>
#include <declops/vector_math.h>

// y is the gradient if there is a `grad`. `base` and `scale` may be absent. A task takes `batch`
// rows at a time, and needs scratch for 5 * (batch * (channels + depth) + depth + 2 * 8) elements.
ARGUMENTS(Response, const void *x; const void *grad; void *y; void *base; void *scale; i64 single;
          i64 rows; i64 channels; i64 depth; i64 batch; const f64 *bias; const f64 *alpha;
          const f64 *beta);

// In a buffer, each row has `depth` zeros on both sides, so windows need no bounds.
static void read_rows(const Response *in, T *to, const void *from, i64 row, i64 rows) {
    i64 channels = in->channels, depth = in->depth;
    memset(to, 0, (rows * (channels + depth) + depth + 2 * LANES) * sizeof(T));
    for (i64 at = row * channels; rows--; at += channels, to += channels + depth)
        if (in->single) for (i64 c = 0; c < channels; c++) to[depth + c] = ((f32 *)from)[at + c];
        else memcpy(to + depth, (f64 *)from + at, channels * sizeof(T));
}

static void write_rows(const Response *in, void *to, const T *from, i64 row, i64 rows) {
    i64 channels = in->channels, depth = in->depth;
    for (i64 at = row * channels; to && rows--; at += channels, from += channels + depth)
        if (in->single) for (i64 c = 0; c < channels; c++) ((f32 *)to)[at + c] = from[c];
        else memcpy((f64 *)to + at, from, channels * sizeof(T));
}

// sums[i] = terms[i] + ... + terms[i + 2 * depth], for i < count. The terms are turned into sums of
// 2, 4, 8... neighbours, of which a window takes a few. Nothing is subtracted, so a NaN or a huge
// term stays within its windows.
static void sum_windows(T *sums, T *terms, i64 count, i64 depth) {
    memcpy(sums, terms, round_up(count, LANES) * sizeof(T));
    for (i64 span = 2, taken = 1; span <= 2 * depth; span *= 2) {
        for (i64 i = 0; i + span <= count + 2 * depth; i += LANES)
            store(terms + i, load(terms + i) + load(terms + i + span / 2));
        if (!(2 * depth & span)) continue;
        for (i64 i = 0; i < count; i += LANES)
            store(sums + i, load(sums + i) + load(terms + i + taken));
        taken += span;
    }
}

// base^-beta
INLINE Vec scale_for(Vec base, f64 beta) {
    Vec root = beta == 0.5 || beta == 0.75 ? vsqrt(base) : base, scale;
    if (beta == 0.5 || beta == 1) scale = 1 / root;
    else if (beta == 0.75) scale = 1 / (root * vsqrt(root));
    else scale = vexp(-beta * vlog(base));
    Mask unusual = ~((base > 0) & (base < HIGHEST));
    if (any_lane(unusual))
        for (int lane = 0; lane < LANES; lane++)
            if (unusual[lane]) scale[lane] = pow(base[lane], -beta);
    return scale;
}

static void normalise_batch(const Response *in, i64 row, i64 rows) {
    i64 depth = in->depth, pitch = in->channels + depth, count = rows * pitch - depth;
    i64 padded = count + 2 * depth, room = padded + 2 * LANES;
    T *x = declops_thread_scratch(), *terms = x + room, *base = terms + room, *scale = base + room;
    T *grad = scale + room, bias = *in->bias, alpha = *in->alpha, beta = *in->beta;
    read_rows(in, x, in->x, row, rows);
    for (i64 i = 0; i < room; i++) terms[i] = x[i] * x[i];
    sum_windows(base, terms, count, depth);
    x += depth;
    for (i64 i = 0; i < count; i += LANES) {
        store(base + i, bias + alpha * load(base + i));
        store(scale + i, scale_for(load(base + i), beta));
    }
    write_rows(in, in->base, base, row, rows);
    write_rows(in, in->scale, scale, row, rows);
    if (in->grad) {
        read_rows(in, grad, in->grad, row, rows);
        grad += depth;
        memset(terms, 0, room * sizeof(T));
        for (i64 start = 0; start < count; start += pitch)
            for (i64 i = start; i < start + in->channels; i++)
                terms[depth + i] = grad[i] * x[i] * scale[i] / base[i];
        T *sums = base, weight = 2 * alpha * beta;
        sum_windows(sums, terms, count, depth);
        for (i64 i = 0; i < count; i++) x[i] = grad[i] * scale[i] - weight * x[i] * sums[i];
    } else {
        for (i64 i = 0; i < count; i++) x[i] *= scale[i];
    }
    write_rows(in, in->y, x, row, rows);
}

static void normalise_rows(const Response *args, i64 begin, i64 end) {
    for (; begin < end; begin += args->batch)
        normalise_batch(args, begin, min(args->batch, end - begin));
}

KERNEL(local_response, Response) {
    i64 grain = round_up(grain_for(8 * args->channels), args->batch);
    PARALLEL_FOR(args->rows, grain, normalise_rows, args);
}
