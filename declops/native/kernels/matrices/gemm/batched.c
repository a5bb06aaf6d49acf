// The kernel behind matmul: a batch of products, cut into pieces for the threads.
// For i32, which holds pairs or quads, the method must be PREPACKED.
// Types: floats i32 u32 u64
#include "gemm.h"

// `c` is [*batch, parts, m, n]. Each part is the sum over `part_depth` values of k. The strides of
// `a` and `b` are those of the batch's axes, then of the rows and of the columns.
ARGUMENTS(Gemm, const T *a; const T *b; T *c; i64 m; i64 n; i64 k; i64 part_depth; i64 rank;
          const i64 *batch; const i64 *a_strides; const i64 *b_strides; const i64 *blocking;
          const T *bias; const T *residual; const i64 *activation);

EXPORT(gemm, PACKING, PREPACKED, IN_PLACE, SMALL, DOTS, LONG_DOTS);

typedef struct {
    const Gemm *args;
    i64 parts, row_cuts, column_cuts;
} Job;

// A piece has at least this many multiply-adds of whole vectors: about two microseconds.
#define MIN_PIECE_WORK 12000
// Fetching and packing an element of B takes as long as multiplying it by this many rows, and
// fetching an element of A as long as multiplying it by this many columns.
#define COST_OF_B 8
#define COST_OF_A 8
// Two threads that write one row of C prefetch each other's lines, and pass them back and forth.
// This is what that costs for each row, in multiply-adds of single elements.
#define COST_OF_SHARED_ROW 4000.0

INLINE const Blocking *blocking_of(const Gemm *args) { return (const Blocking *)args->blocking; }

static Product product_at(const Job *job, i64 index) {
    const Gemm *args = job->args;
    const i64 *a_strides = args->a_strides + args->rank, *b_strides = args->b_strides + args->rank;
    i64 offset = index * args->m * args->n;
    Product product = {
        args->m, args->n, args->k,
        {args->a, a_strides[0], a_strides[1]}, {args->b, b_strides[0], b_strides[1]},
        args->c + offset, args->n,
        epilogue_at(EPILOGUE_OF(args), 0, offset),
    };
    if (blocking_of(args)->method == PREPACKED) product.b = prepacked(args->b, args->n);
    if (job->parts > 1) {
        i64 first = index % job->parts * args->part_depth;
        product.k = min(args->part_depth, args->k - first);
        product.a = matrix_from(product.a, 0, first);
        product.b.data += first * product.b.row_stride;
        index /= job->parts;
    }
    for (i64 axis = args->rank - 1; axis >= 0; axis--) {
        i64 position = axis ? index % args->batch[axis] : index;
        product.a.data += position * args->a_strides[axis];
        product.b.data += position * args->b_strides[axis];
        if (axis) index /= args->batch[axis];
    }
    return product;
}

static void multiply_wholes(const Job *job, i64 begin, i64 end) {
    for (i64 index = begin; index < end; index++) {
        Product product = product_at(job, index);
        multiply(&product, blocking_of(job->args));
    }
}

// Products of a few dozen terms take less time than finding them and choosing their method.
#define TINY_TERMS 64

INLINE bool is_one_dot(const Gemm *args) {
    const Blocking *blocking = blocking_of(args);
    return blocking->method == LONG_DOTS && args->m * args->n == 1 && args->k <= blocking->depth;
}

INLINE bool is_tiny(const Gemm *args) {
    return args->n < 4 && args->m * args->n * args->k <= TINY_TERMS &&
           blocking_of(args)->method != PREPACKED;
}

// `count` products along the last axis of the batch, element by element.
static void multiply_run(Product p, const Gemm *args, i64 count) {
    i64 a_step = args->a_strides[args->rank - 1], b_step = args->b_strides[args->rank - 1];
    const bool is_dot = is_one_dot(args);
    for (; count > 0; count--, p.a.data += a_step, p.b.data += b_step) {
        if (is_dot) *p.c++ = long_dot(p.a.data, p.b.data, p.k);
        for (i64 j = 0; !is_dot && j < p.n; j++)
            for (i64 i = 0; i < p.m; i++) {
                T sum = 0;
                for (i64 k = 0; k < p.k; k++)
                    sum += *matrix_from(p.a, i, k).data * *matrix_from(p.b, k, j).data;
                p.c[i * p.n + j] = sum;
            }
        if (!is_dot) p.c += p.m * p.n;
    }
}

static void multiply_runs(const Job *job, i64 index, i64 end) {
    for (i64 length = job->args->batch[job->args->rank - 1], count; index < end; index += count) {
        count = min(end - index, length - index % length);
        multiply_run(product_at(job, index), job->args, count);
    }
}

// Where piece `index` of `cuts` starts, when the pieces are whole numbers of `unit`.
INLINE i64 cut_at(i64 index, i64 cuts, i64 length, i64 unit) {
    return min(ceil_div(length, unit) * index / cuts * unit, length);
}

static void multiply_pieces(const Job *job, i64 begin, i64 end) {
    const Blocking *blocking = blocking_of(job->args);
    for (i64 index = begin; index < end; index++) {
        i64 down = index % job->row_cuts, across = index / job->row_cuts % job->column_cuts;
        Product whole = product_at(job, index / (job->row_cuts * job->column_cuts));
        i64 top = cut_at(down, job->row_cuts, whole.m, TILE_ROWS);
        i64 bottom = cut_at(down + 1, job->row_cuts, whole.m, TILE_ROWS);
        i64 left = cut_at(across, job->column_cuts, whole.n, PANEL);
        i64 right = cut_at(across + 1, job->column_cuts, whole.n, PANEL);
        Product piece = product_part(whole, blocking, top, bottom - top, left, right - left);
        multiply(&piece, blocking);
    }
}

// Picks the grid of at most `pieces` whose largest piece is done soonest.
static void choose_cuts(Job *job, i64 pieces, i64 block_width) {
    i64 strips = ceil_div(job->args->m, TILE_ROWS), panels = ceil_div(job->args->n, PANEL);
    f64 best = INFINITY;
    for (i64 across = min(pieces, panels); across > 0; across--) {
        i64 down = min(pieces / across, strips);
        f64 rows = min(ceil_div(strips, down) * TILE_ROWS, job->args->m);
        f64 columns = min(ceil_div(panels, across) * PANEL, round_up(job->args->n, LANES));
        f64 passes = ceil(columns / block_width);
        f64 time = rows * columns + COST_OF_B * columns + COST_OF_A * rows * passes;
        if (across > 1) time += rows * COST_OF_SHARED_ROW / job->args->part_depth;
        if (time < best) best = time, job->row_cuts = down, job->column_cuts = across;
    }
}

// One piece for each thread is the least work. Large products get more, so that the others can
// relieve a thread that is held up, as do those with several `blocks` of columns to part at.
static i64 pieces_for(f64 work, i64 blocks, i64 threads) {
    if (work < threads * MIN_PIECE_WORK) return max(1, (i64)(work / MIN_PIECE_WORK));
    i64 by_size = work > 2e7 * threads ? 4 : work > 4e6 * threads ? 2 : 1;
    return threads == 1 ? 1 : threads * max(by_size, min(blocks / threads, 4));
}

KERNEL(gemm, Gemm) {
    Job job = {args, ceil_div(args->k, args->part_depth), 1, 1};
    i64 count = job.parts, threads = declops_team_size();
    for (i64 axis = 0; axis < args->rank; axis++) count *= args->batch[axis];
    bool is_bare = args->rank && job.parts == 1 && is_plain(EPILOGUE_OF(args));
    if (is_bare && (is_one_dot(args) || is_tiny(args))) {
        PARALLEL_FOR(count, grain_for(args->m * args->n * args->k + 16), multiply_runs, &job);
        return;
    }
    f64 work = ((f64)args->m + COST_OF_B) * ceil_div(args->n, LANES) * args->part_depth + 64;
    // A batch that the threads can share out evenly enough needs no cuts.
    if (count < 8 * threads && count % threads) {
        i64 width = blocking_of(args)->width ?: args->n;
        i64 wanted = pieces_for(work * count, args->n / width, threads);
        choose_cuts(&job, (i64)fmax(1, fmin(wanted, work / MIN_PIECE_WORK)), width);
    }
    i64 pieces = job.row_cuts * job.column_cuts;
    if (pieces > 1) PARALLEL_FOR(count * pieces, 1, multiply_pieces, &job);
    else PARALLEL_FOR(count, 1 + (i64)(MIN_PIECE_WORK / work), multiply_wholes, &job);
}
