// Reductions of floats. Eight vectors at a time are combined pairwise, and a sum of those carries
// its own rounding error along, so the error does not grow with the length.
// Types: floats
#include <declops/vector_math.h>

#include "../common/rescaling.h"
#include "../common/stored.h"
#include "total.h"

#define TILE_VECTORS (TILE_GROUPS / LANES)
#define BLOCK 8

EXPORT(reducers, SUM, PRODUCT, MAXIMUM, MINIMUM, NORM1, SQUARES, NORM2, NORM_MAX, MOMENTS);

// AFFINE_SUM and SQUARES see each element of a group as x * scale + shift.
typedef struct {
    _Alignas(VECTOR_BYTES) T scale[TILE_GROUPS], shift[TILE_GROUPS];
} Affine;

// A tile's arrays, each with one entry for each group.
typedef struct {
    Affine affine;
    Total totals[TILE_VECTORS];
    Vec results[TILE_VECTORS];
    Vec counts[TILE_VECTORS], centres[TILE_VECTORS], sums[TILE_VECTORS];  // for moments
} Workspace;

INLINE Workspace *workspace(void) {
    THREAD_BUFFER(Workspace, own, 1);
    return own;
}

INLINE Vec term(int kind, Vec x, Vec scale, Vec shift) {
    if (kind == AFFINE_SUM || kind == SQUARES) x = mul_add(x, scale, shift);
    return kind == SQUARES ? x * x : kind == NORM1 || kind == NORM_MAX ? absolute(x) : x;
}

// Elements in some format. The walks are built for PLAIN, and once more for any other.
typedef struct {
    const char *data;
    bool is_plain, is_bfloat16;
} Source;

INLINE Source source_from(Source x, i64 at) {
    x.data += at * (x.is_plain ? ELEMENT_BYTES : 2);
    return x;
}
INLINE i64 format_of(Source x) { return x.is_plain ? PLAIN : x.is_bfloat16 ? BFLOAT16 : FLOAT16; }
INLINE Vec vector_at(Source x, i64 at) {
    return WITH_FLOAT_FORMAT(format_of(x), load_stored, x.data, at);
}

INLINE Vec first_terms(int kind, Source x, i64 at, i64 count, Vec scale, Vec shift) {
    if (count >= LANES) return term(kind, vector_at(x, at), scale, shift);
    Vec terms = term(kind, load_stored_upto(format_of(x), x.data, at, count), scale, shift);
    return choose(first_lanes(count), terms, identity(kind));
}

INLINE Vec reduce_block(int kind, Source x, i64 stride, Vec scale, Vec shift) {
    Vec terms[BLOCK];
    UNROLL for (int k = 0; k < BLOCK; k++)
        terms[k] = term(kind, vector_at(x, k * stride), scale, shift);
    UNROLL for (int step = 1; step < BLOCK; step *= 2)
        UNROLL for (int k = 0; k < BLOCK; k += 2 * step)
            terms[k] = combine(kind, terms[k], terms[k + step]);
    return terms[0];
}

INLINE Vec reduce_last_block(int kind, Source x, i64 stride, i64 left, Vec scale, Vec shift) {
    Vec rows[BLOCK];
    for (int k = 0; k < BLOCK; k++)
        rows[k] = load_stored_upto(format_of(x), x.data, k * stride, left - k * stride);
    return reduce_block(kind, (Source){(const char *)rows, true, false}, LANES, scale, shift);
}

// Lane r of the result combines the lanes of rows[r]: a transposition that halves at each scale.
#define HALVE(rows, size)                                                                        \
    UNROLL for (int i = 0; i + size < LANES; i += 2 * size) {                                    \
        Vec a = rows[i], b = rows[i + size];                                                     \
        rows[i] = combine(kind, SHUFFLE(a, b, EACH_LANE(LANE_UPPER, size)),                      \
                          SHUFFLE(a, b, EACH_LANE(LANE_LOWER, size)));                           \
    }
INLINE Vec reduce_lanes(int kind, Vec rows[LANES]) {
    HALVE(rows, 1)
    HALVE(rows, 2)
    HALVE(rows, 4)
    HALVE(rows, 8)
    return rows[0];
}

INLINE Vec reduce_row(int kind, Source x, i64 length, Vec scale, Vec shift) {
    Total total = start(kind);
    Vec rest = identity(kind);
    i64 at = 0;
    for (; at + BLOCK * LANES <= length; at += BLOCK * LANES)
        total = absorb(kind, total, reduce_block(kind, source_from(x, at), LANES, scale, shift));
    for (; at < length; at += LANES)
        rest = combine(kind, rest, first_terms(kind, x, at, length - at, scale, shift));
    return length < BLOCK * LANES ? rest : conclude(kind, total, rest);
}

// LANES short rows side by side, each in the order of reduce_row, with one mask for their tails.
INLINE Vec reduce_short_rows(int kind, Source x, i64 length, const T *scale, const T *shift) {
    Vec rows[LANES];
    UNROLL for (int r = 0; r < LANES; r++) rows[r] = identity(kind);
    for (i64 at = 0; at < length; at += LANES) {
        Mask wanted = first_lanes(min(length - at, LANES));
        UNROLL for (int r = 0; r < LANES; r++) {
            Vec terms = term(kind, vector_at(x, r * length + at), splat(scale[r]), splat(shift[r]));
            terms = adds(kind) ? zero_unless(wanted, terms) : choose(wanted, terms, identity(kind));
            rows[r] = combine(kind, rows[r], terms);
        }
    }
    return reduce_lanes(kind, rows);
}

INLINE void along_rows(int kind, Source x, Pass pass, Tile tile, const Affine *affine,
                       Vec *results) {
    Vec rows[LANES] = {0};
    i64 first = 0;
    if (pass.plane < BLOCK * LANES) {
        // A tail is read as a whole vector, so the rows at the very end are left to the next loop.
        const i64 end = pass.planes * pass.plane;
        for (; first + LANES <= tile.groups && end - tile.start >= LANES * (pass.plane + 1);
             first += LANES, tile.start += LANES * pass.plane)
            results[first / LANES] =
                reduce_short_rows(kind, source_from(x, tile.start), pass.plane,
                                  affine->scale + first, affine->shift + first);
    }
    for (; first < tile.groups; first += LANES) {
        for (i64 g = first; g < min(first + LANES, tile.groups); g++) {
            Source row = source_from(x, tile.start);
            rows[g - first] = reduce_row(kind, row, take_piece(&pass, &tile),
                                         splat(affine->scale[g]), splat(affine->shift[g]));
        }
        Vec square[LANES];
        UNROLL for (int r = 0; r < LANES; r++) square[r] = rows[r];
        results[first / LANES] = reduce_lanes(kind, square);
    }
}

INLINE void down_columns(int kind, Source x, i64 width, Tile tile, const Affine *affine,
                         Vec *results) {
    x = source_from(x, tile.start);
    const Vec *scale = (const Vec *)affine->scale, *shift = (const Vec *)affine->shift;
    i64 vectors = ceil_div(tile.groups, LANES), row = 0;
    Total *restrict totals = workspace()->totals;
    i64 reach = BLOCK * width - tile.column;  // so that every tile of a piece has the same blocks
    bool has_blocks = reach <= tile.left;
    for (i64 k = 0; has_blocks && k < vectors; k++) totals[k] = start(kind);
    for (; row + reach <= tile.left; row += BLOCK * width)
        for (i64 k = 0; k < vectors; k++) {
            Source top = source_from(x, row + k * LANES);
            i64 left = tile.left - row - k * LANES;
            // Spare lanes read on into the next row, but must not read beyond the piece.
            Vec block = __builtin_expect(left >= (BLOCK - 1) * width + LANES, 1)
                            ? reduce_block(kind, top, width, scale[k], shift[k])
                            : reduce_last_block(kind, top, width, left, scale[k], shift[k]);
            totals[k] = absorb(kind, totals[k], block);
        }
    for (i64 k = 0; k < vectors; k++) {
        Vec rest = identity(kind);
        i64 at = row + k * LANES;
        for (; at + width + LANES <= tile.left; at += 2 * width) {  // two whole vectors at a time
            rest = combine(kind, rest, term(kind, vector_at(x, at), scale[k], shift[k]));
            rest = combine(kind, rest, term(kind, vector_at(x, at + width), scale[k], shift[k]));
        }
        for (; at < tile.left; at += width)
            rest = combine(kind, rest,
                           first_terms(kind, x, at, tile.left - at, scale[k], shift[k]));
        results[k] = has_blocks ? conclude(kind, totals[k], rest) : rest;
    }
}

INLINE void walk_from(Source x, int kind, const Pass *pass, Tile tile, const Affine *affine,
                      Vec *results) {
#define WALK(name)                                                                               \
    case name:                                                                                   \
        if (pass->width == 1) along_rows(name, x, *pass, tile, affine, results);                 \
        else down_columns(name, x, pass->width, tile, affine, results);                          \
        break;
    switch (kind) {
        WALK(SUM) WALK(MAXIMUM) WALK(MINIMUM) WALK(NORM1) WALK(SQUARES) WALK(NORM_MAX)
        WALK(AFFINE_SUM)
    }
}

// One result for each group of the tile, in the lanes of `results`.
static void walk(int kind, const Pass *pass, Tile tile, const Affine *affine, Vec *results) {
    Source plain = {pass->x, true, false}, narrow = {pass->x, false, pass->format == BFLOAT16};
    if (!HAS_NARROW_FLOATS || pass->format == PLAIN)
        walk_from(plain, kind, pass, tile, affine, results);
    else walk_from(narrow, kind, pass, tile, affine, results);
}

// The scale at which a sum must be taken again; 1 if it is safe. A small sum of the squares of
// x + shift is safe too if the shift is not small, for then its terms are all 0.
INLINE Vec scale_for(int kind, Vec sum, Vec shift) {
    Mask too_small = (sum < splat(kind == SQUARES ? SAFE_SQUARES : LOWEST)) & (absolute(shift) < 1);
    Vec scale = choose(too_small, splat(RESCALING), splat(1));
    return choose(is_finite(sum), scale, splat(1 / RESCALING));
}

// Walks again, with a scale, if any result has left the safe range. Gives whether it did.
static bool rescue(int kind, const Pass *pass, Tile tile, Affine *affine, Vec *results) {
    Mask unsafe = {0};
    for (i64 k = 0; k * LANES < tile.groups; k++) {
        Vec shift = load(affine->shift + k * LANES), scale = scale_for(kind, results[k], shift);
        scale = choose(first_lanes(min(tile.groups - k * LANES, LANES)), scale, splat(1));
        store(affine->scale + k * LANES, scale);
        store(affine->shift + k * LANES, shift * scale);
        unsafe |= scale != 1;
    }
    if (any_lane(unsafe)) walk(kind == SUM ? AFFINE_SUM : kind, pass, tile, affine, results);
    return any_lane(unsafe);
}

// Divides the results, and takes their scales off them and out of `affine`.
static void unscale(Tile tile, Affine *affine, const Vec *divisors, i64 step, Vec *results) {
    for (i64 k = 0; k * LANES < tile.groups; k++) {
        results[k] = results[k] / divisors[k * step] / load(affine->scale + k * LANES);
        store(affine->scale + k * LANES, splat(1));
    }
}

static void count_members(const Pass *pass, Tile tile, T *counts) {
    i64 groups = round_up(tile.groups, LANES), longer = tile.left % pass->width;
    if (pass->width == 1 && pass->piece < pass->plane) {
        for (i64 g = 0; g < groups; g++) counts[g] = take_piece(pass, &tile);
        return;
    }
    for (i64 g = 0; g < groups; g += LANES) store(counts + g, splat(tile.left / pass->width));
    for (i64 g = 0; g < min(longer, groups); g++) counts[g]++;
}

// The arrays that describe a group, in the order of Moments in reducing.py: a centre near the
// mean, the mean's distance from it, the sum of the squares of the scaled deviations from the mean,
// that scale, and the number of elements.
enum { CENTRES, DISTANCES, DEVIATIONS, SCALES, COUNTS };

// The rounding error of a centre matters only if that is large beside the spread.
INLINE Mask needs_distance(Vec shift, Vec squares, Vec count) {
    return shift * shift * count > 4 * squares;
}

// The arrays lie `stride` apart.
static void find_moments(const Pass *pass, Tile tile, Affine *affine, T *y, i64 stride) {
    Workspace *own = workspace();
    Vec *counts = own->counts, *centres = own->centres, *sums = own->sums, *squares = own->results;
    Vec *scale = (Vec *)affine->scale, *shift = (Vec *)affine->shift;
    i64 vectors = ceil_div(tile.groups, LANES);
    count_members(pass, tile, (T *)counts);
    memcpy(y + COUNTS * stride, counts, tile.groups * sizeof(T));
    for (i64 k = 0; k < vectors; k++) counts[k] = at_least(counts[k], splat(1));

    walk(SUM, pass, tile, affine, centres);
    rescue(SUM, pass, tile, affine, centres);
    unscale(tile, affine, counts, 1, centres);
    for (i64 k = 0; k < vectors; k++) shift[k] = -centres[k];
    walk(SQUARES, pass, tile, affine, squares);
    rescue(SQUARES, pass, tile, affine, squares);
    Mask needed = {0};
    for (i64 k = 0; k < vectors; k++)
        needed |= needs_distance(shift[k], squares[k], counts[k]) &
                  first_lanes(min(tile.groups - k * LANES, LANES));
    if (any_lane(needed)) walk(AFFINE_SUM, pass, tile, affine, sums);

    for (i64 k = 0; k < vectors; k++) {
        i64 at = k * LANES, left = tile.groups - at;
        Vec sum = any_lane(needed) ? sums[k] : splat(0);
        sum = zero_unless(needs_distance(shift[k], squares[k], counts[k]), sum);
        Vec distance = sum / counts[k], deviations = squares[k] - sum * distance;
        store_upto(y + CENTRES * stride + at, left, centres[k]);
        store_upto(y + DISTANCES * stride + at, left, distance / scale[k]);
        store_upto(y + DEVIATIONS * stride + at, left, at_least(deviations, splat(0)));
        store_upto(y + SCALES * stride + at, left, scale[k]);
        scale[k] = splat(1), shift[k] = splat(0);
    }
}

// Gives whether all the results are finite.
INLINE bool store_results(const Vec *results, i64 count, T *y) {
    Mask all_finite = ~(Mask){0};
    for (i64 at = 0; at < count; at += LANES, results++) {
        all_finite &= is_finite(*results);
        store_upto(y + at, count - at, *results);
    }
    return !any_lane(~all_finite);
}

static void reduce_tile(const Pass *pass, Tile tile, Affine *affine, T *y) {
    Vec *results = workspace()->results, divisor = splat(pass->divisor);
    int kind = pass->reducer == NORM2 ? SQUARES : pass->reducer;
    walk(kind, pass, tile, affine, results);
    bool is_plain = pass->reducer != NORM2 && pass->divisor == 1;
    if (is_plain && (store_results(results, tile.groups, y) || kind != SUM)) return;

    bool rescued = rescue(kind, pass, tile, affine, results);
    for (i64 k = 0; kind == SQUARES && k * LANES < tile.groups; k++) {
        // Squares have their scale twice, and `unscale` takes it off once.
        if (pass->reducer == NORM2) results[k] = vsqrt(results[k]);
        else results[k] = results[k] / divisor / load(affine->scale + k * LANES);
    }
    if (pass->reducer == SQUARES) divisor = splat(1);
    if (rescued || pass->divisor != 1) unscale(tile, affine, &divisor, 0, results);
    store_results(results, tile.groups, y);
}

static void reduce_groups(const Pass *pass, i64 group, i64 end) {
    Affine *affine = &workspace()->affine;
    for (i64 at = 0; at < min(end - group, TILE_GROUPS); at += LANES)
        store(affine->scale + at, splat(1)), store(affine->shift + at, splat(0));
    for (Tile tile; group < end; group += tile.groups) {
        tile = tile_at(pass, group, end);
        T *y = (T *)pass->y + group;
        if (pass->reducer == MOMENTS) find_moments(pass, tile, affine, y, pass->part_stride);
        else reduce_tile(pass, tile, affine, y);
    }
}

KERNEL(reduce, Pass) { PARALLEL_FOR(group_count(args), group_grain(args), reduce_groups, args); }

// Joins the moments of pieces. x is [COUNTS + 1, pieces, groups], and y is [COUNTS, groups].
ARGUMENTS(Pool, const T *x; T *y; i64 pieces; i64 groups; f64 count);

INLINE Vec part(const Pool *in, int array, i64 piece, i64 group) {
    return load_upto(in->x + (array * in->pieces + piece) * in->groups + group, in->groups - group,
                     1);
}

// From `centre` to the mean of a piece, times `scale`.
INLINE Vec apart(const Pool *in, i64 piece, i64 group, Vec centre, Vec scale) {
    Vec between_centres = part(in, CENTRES, piece, group) * scale - centre * scale;
    return mul_add(part(in, DISTANCES, piece, group), scale, between_centres);
}

// Chan's rule: the spread within the pieces plus that between their means.
static Vec pool_squares(const Pool *in, i64 group, Vec centre, Vec scale, Vec *distance) {
    Total sum = start(SUM), squares = start(SUM);
    for (i64 k = 0; k < in->pieces; k++)
        sum = absorb(SUM, sum, part(in, COUNTS, k, group) * apart(in, k, group, centre, scale));
    *distance = conclude(SUM, sum, splat(0)) / (T)in->count;
    for (i64 k = 0; k < in->pieces; k++) {
        Vec gap = apart(in, k, group, centre, scale) - *distance;
        Vec ratio = scale / part(in, SCALES, k, group);
        Vec within = part(in, DEVIATIONS, k, group) * ratio * ratio;
        squares = absorb(SUM, squares, mul_add(part(in, COUNTS, k, group) * gap, gap, within));
    }
    return conclude(SUM, squares, splat(0));
}

static void pool_groups(const Pool *in, i64 group, i64 end) {
    for (; group < end; group += LANES) {
        Total means = start(SUM);
        for (i64 k = 0; k < in->pieces; k++) {
            Vec share = part(in, COUNTS, k, group) / (T)in->count;
            means = absorb(SUM, means, share * part(in, CENTRES, k, group));
        }
        Vec centre = conclude(SUM, means, splat(0)), distance;
        Vec squares = pool_squares(in, group, centre, splat(1), &distance);
        Vec scale = scale_for(SQUARES, squares, centre);
        if (any_lane(scale != 1)) squares = pool_squares(in, group, centre, scale, &distance);
        // An infinite mean stays so.
        Vec found[] = {centre, zero_unless(is_finite(centre), distance / scale), squares, scale};
        for (int array = 0; array < COUNTS; array++)
            store_upto(in->y + array * in->groups + group, end - group, found[array]);
    }
}

KERNEL(pool_moments, Pool) {
    PARALLEL_FOR(args->groups, round_up(grain_for(16 * args->pieces), LANES), pool_groups, args);
}
