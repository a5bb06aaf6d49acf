// top_k, percentile and in_top_k of rows, in linear time whatever the data.
// Types: floats i32 i64 u64
#include "partition.h"

// The key that has `rank` others before it, from the largest down. `spare` may be `keys`.
static Key select_key(const Key *keys, i64 count, i64 rank, Key *spare) {
    while (count > FEW) {
        Key low = keys[0], high = keys[0];
        for (i64 k = 0; k < count; k++) {
            low = keys[k] < low ? keys[k] : low;
            high = keys[k] > high ? keys[k] : high;
        }
        if (low == high) return low;
        int shift = max(64 - __builtin_clzll((Unsigned)(high - low)) - DIGIT_BITS, 0);
        i64 tally[2][DIGITS] = {0}, kept = 0;  // two, since neighbours often share a digit
        for (i64 k = 0; k < count; k++) tally[k & 1][(Unsigned)(high - keys[k]) >> shift]++;
        Unsigned digit = 0;
        for (; rank >= tally[0][digit] + tally[1][digit]; digit++)
            rank -= tally[0][digit] + tally[1][digit];
        for (i64 k = 0; k < count; k++) {
            Key key = spare[kept] = keys[k];
            kept += (Unsigned)(high - key) >> shift == digit;
        }
        keys = spare, count = kept;
    }
    Key ranks[FEW], by_rank[FEW];
    rank_few(keys, count, ranks);
    for (i64 k = 0; k < count; k++) by_rank[ranks[k]] = keys[k];
    return by_rank[rank];
}

// A value that at least k elements reach: the k-th of the maxima of interleaved groups.
static T lower_bound(const T *x, i64 length, i64 k, Key *spare) {
    i64 groups = round_up(2 * k, LANES);
    if (2 * groups > length) return LOWEST;
    T *maxima = (T *)spare;
    for (i64 g = 0; g < groups; g += LANES) store(maxima + g, splat(LOWEST));
    for (i64 band = 0; band + groups <= length; band += 32 * groups)
        for (i64 g = 0; g < groups; g += LANES) {
            Vec best = load(maxima + g), other = best;
            i64 at = band + g, end = min(band + 32 * groups, length - LANES + 1);
            for (; at + groups < end; at += 2 * groups) {
                best = at_least(best, load(x + at));
                other = at_least(other, load(x + at + groups));
            }
            if (at < end) best = at_least(best, load(x + at));
            store(maxima + g, at_least(best, other));
        }
    for (i64 g = 0; g < groups; g++) spare[g] = key_of(maxima[g]);
    return value_of(select_key(spare, groups, k - 1, spare));
}

static i64 collect(const T *x, i64 length, T bound, Entries found) {
    i64 count = 0, at = 0;
    for (; at + 64 <= length; at += 64) {
        u64 below = 0;
        UNROLL for (int k = 0; k < 64; k += LANES)
            below |= lane_bits(load(x + at + k) < bound) << k;
        UNROLL for (int k = 0; k < 64; k += PER_LINE)
            __builtin_prefetch(x + length + at + k);
        for (u64 bits = ~below; bits; bits &= bits - 1)
            found.positions[count++] = at + __builtin_ctzll(bits);
    }
    u64 below = 0, left = length - at;
    for (u64 k = 0; k < left; k += LANES)
        below |= lane_bits(load_upto(x + at + k, left - k, 0) < bound) << k;
    for (u64 bits = ~below & (((u64)1 << left) - 1); bits; bits &= bits - 1)
        found.positions[count++] = at + __builtin_ctzll(bits);
    for (i64 k = 0; k < count; k++) found.keys[k] = key_of(x[found.positions[k]] + 0);  // -0 is 0
    return count;
}

static void keep_largest(Entries found, i64 count, i64 k, Key *spare) {
    Key last = select_key(found.keys, count, k - 1, spare);
    i64 ties = k;
    for (i64 j = 0; j < count; j++) ties -= found.keys[j] > last;
    for (i64 j = 0, kept = 0; kept < k; j++) {
        Key key = found.keys[kept] = found.keys[j];
        found.positions[kept] = found.positions[j];
        bool takes_tie = (key == last) & (ties > 0);
        kept += (key > last) | takes_tie, ties -= takes_tie;
    }
}

ARGUMENTS(TopK, const T *x; T *values; i64 *indices; i64 rows; i64 length; i64 k; i64 sorted);

static void top_of_rows(const TopK *args, i64 begin, i64 end) {
    i64 length = args->length, k = args->k;
    Entries found = entries_in_scratch(0, length), spare = entries_in_scratch(1, length);
    for (i64 row = begin; row < end; row++) {
        const T *x = args->x + row * length;
        i64 count = collect(x, length, lower_bound(x, length, k, spare.keys), found);
        if (count < k) count = collect(x, length, LOWEST, found);  // x changed under us
        if (count > k && (count > FEW_TO_SORT || !args->sorted))
            keep_largest(found, count, k, spare.keys), count = k;
        const i64 *positions = (args->sorted ? sort_entries(found, count, spare) : found).positions;
        for (i64 j = 0; j < k; j++) {
            args->indices[row * k + j] = positions[j];
            args->values[row * k + j] = x[positions[j]];
        }
    }
}

KERNEL(top_k, TopK) { PARALLEL_FOR(args->rows, grain_for(4 * args->length), top_of_rows, args); }

// `rank` counts from the largest down. With `nan_wins`, a row that holds a NaN gives NaN.
ARGUMENTS(Select, const T *x; T *y; i64 rows; i64 length; i64 rank; i64 nan_wins);

// The element that has `place` others below it.
static T quickselect(Piece piece, i64 place) {
    while (piece.count > GROUP * LANES && !piece.is_uniform) {
        Piece high = split(&piece);
        if (place >= high.start) piece = high;
    }
    return finished(piece)[place - piece.start];
}

static void select_in_rows(const Select *args, i64 begin, i64 end) {
    T *copy = declops_thread_scratch();
    Key *keys = (Key *)copy;
    for (i64 row = begin, length = args->length; row < end; row++) {
        const T *x = args->x + row * length;
        if (length > FEW && copy_if_totally_ordered(copy, x, length)) {
            Piece all = {copy, copy + length, .count = length};
            args->y[row] = quickselect(all, length - 1 - args->rank);
            continue;
        }
        Key top = key_of(LOWEST);
        for (i64 k = 0; k < length; k++) {
            keys[k] = key_of(x[k]);
            top = keys[k] > top ? keys[k] : top;
        }
        bool has_nan = IS_FLOAT && args->nan_wins && top == TOP_KEY;
        args->y[row] = value_of(has_nan ? top : select_key(keys, length, args->rank, keys));
    }
}

KERNEL(select_by_rank, Select) {
    PARALLEL_FOR(args->rows, grain_for(16 * args->length), select_in_rows, args);
}

ARGUMENTS(InTopK, const T *x; const i64 *labels; u8 *y; i64 rows; i64 length; i64 k);

static void rank_labels(const InTopK *args, i64 begin, i64 end) {
    for (i64 row = begin, length = args->length; row < end; row++) {
        const T *x = args->x + row * length;
        i64 label = args->labels[row], above = 0;
        args->y[row] = false;
        if (label < 0 || label >= length) continue;
        Mask nans = {0};
        for (i64 at = 0; at < length; at += LANES) {
            Vec v = load_upto(x + at, length - at, LOWEST);
            above += __builtin_popcountll(lane_bits(v > x[label]));
            nans |= is_nan(v);
        }
        args->y[row] = above < args->k && !any_lane(nans);
    }
}

KERNEL(in_top_k, InTopK) { PARALLEL_FOR(args->rows, grain_for(args->length), rank_labels, args); }

#if IS_FLOAT
// The gradient of top_k: each row of y is 0 but for `values` at `indices`.
ARGUMENTS(Spread, const T *values; const i64 *indices; T *y; i64 rows; i64 length; i64 k);

static void spread_rows(const Spread *args, i64 begin, i64 end) {
    for (i64 row = begin; row < end; row++) {
        T *y = memset(args->y + row * args->length, 0, args->length * sizeof(T));
        for (i64 j = row * args->k; j < (row + 1) * args->k; j++)
            y[args->indices[j]] = args->values[j];
    }
}

KERNEL(top_k_bp, Spread) { PARALLEL_FOR(args->rows, grain_for(args->length), spread_rows, args); }
#endif
