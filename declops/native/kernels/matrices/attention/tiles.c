// Moving queries, keys and masks into and out of tiles.
// Types: floats
#include "tiles.h"

EXPORT(attention_tiles, QUERIES, KEYS);

#define AHEAD_ROWS 8

INLINE bool stage_rows(const int format, T *to, Table table, i64 first, i64 count) {
    const i64 pitch = bytes_of(format, table.pitch);
    Vec probe = splat(0);
    for (const char *from = table.data + first * pitch; count--; from += pitch) {
        Vec own = splat(0);
        for (i64 j = 0; j < table.width; j += LANES) {
            __builtin_prefetch(from + AHEAD_ROWS * pitch + bytes_of(format, j));
            Vec x = load_stored_upto(format, from, j, table.width - j);
            store(to + j, x);
            own = (Vec)((Bits)own | (Bits)(x - x));
        }
        probe = (Vec)((Bits)probe | (Bits)own), to += padded(table.width);
    }
    return !any_lane(is_nan(probe));
}

bool TYPED(stage_rows)(T *to, Table table, i64 first, i64 count) {
    return WITH_FLOAT_FORMAT(table.format, stage_rows, to, table, first, count);
}

void TYPED(list_queries)(Queries *queries, const Problem *p, const Group *group, i64 row) {
    queries->count = min(QUERIES, rows_of(p) - row);
    queries->columns = round_up(queries->count, LANES);
    for (i64 i = 0; i < queries->columns; i++)
        queries->at[i] = query_at(p, group, row + min(i, queries->count - 1));
}

void TYPED(pack_queries)(T *panels, const Queries *queries, const T *rows, bool is_q, i64 width,
                         T scale) {
    for (i64 i = 0; i < queries->columns; i += LANES) {
        T *to = panels + i / PANEL * PANEL * width + i % PANEL;
        const Query *later = queries->at + min(i + LANES, queries->columns - LANES);
        for (i64 j = 0; j < width; j += LANES) {
            Vec square[LANES];
            UNROLL for (int r = 0; r < LANES; r++) {
                __builtin_prefetch(rows + (is_q ? later[r].q : later[r].y) + j);
                const Query *query = queries->at + i + r;
                square[r] = load_upto(rows + (is_q ? query->q : query->y) + j, width - j, 0);
            }
            transpose_square(square);
            UNROLL for (int r = 0; r < LANES; r++)
                if (j + r < width) store(to + (j + r) * PANEL, square[r] * scale);
        }
    }
}

void TYPED(unpack_queries)(T *rows, const Queries *queries, const T *tile, bool is_y, i64 width,
                           const T *factors) {
    for (i64 i = 0; i < queries->count; i += LANES)
        for (i64 j = 0; j < width; j += LANES) {
            Vec square[LANES];
            UNROLL for (int r = 0; r < LANES; r++)
                square[r] = load(tile + min(j + r, width - 1) * QUERIES + i) * load(factors + i);
            transpose_square(square);
            UNROLL for (int r = 0; r < LANES; r++) {
                const Query *query = queries->at + i + r;
                store_upto(rows + (is_y ? query->y : query->dense) + j, width - j, square[r]);
            }
        }
}

bool TYPED(hides_all)(const Attention *in, const Queries *queries, i64 first, i64 count) {
    if (!in->mask || (T)problem_of(in)->fill != LOWEST) return false;
    for (i64 i = queries->count - 1; i >= 0; i--) {
        if (i && queries->at[i].mask == queries->at[i - 1].mask) continue;
        for (i64 j = 0; j < count; j += LANES)
            if (any_lane(mask_at(in, queries->at[i], first + j, count - j) != LOWEST)) return false;
    }
    return true;
}

static void apply_mask(T *column, const Attention *in, const Query *queries, i64 first, i64 count) {
    const Problem p = *problem_of(in);
    for (i64 j = 0; j < count; j += LANES) {
        Vec square[LANES];
        Mask changes = {0};
        UNROLL for (int r = 0; r < LANES; r++) {
            square[r] = mask_at(in, queries[r], first + j, count - j);
            changes |= square[r] != 0;
        }
        if (!any_lane(changes)) continue;
        transpose_square(square);
        UNROLL for (int r = 0; r < LANES; r++) {
            T *scores = column + (j + r) * QUERIES;
            if (j + r < count) store(scores, masked(&p, load(scores), square[r]));
        }
    }
}

void TYPED(mask_tile)(T *scores, const Attention *in, const Queries *queries, i64 first,
                      i64 count) {
    for (i64 i = 0; i < queries->columns; i += LANES) {
        if (in->mask) apply_mask(scores + i, in, queries->at + i, first, count);
        if (queries->at[i].visible >= first + count) continue;
        Mask visible;
        for (int r = 0; r < LANES; r++)
            visible[r] = max(min(queries->at[i + r].visible - first, count), 0);
        for (i64 key = visible[0]; key < count; key++) {
            T *at = scores + key * QUERIES + i;
            store(at, choose(visible > (Signed)key, load(at), splat(LOWEST)));
        }
    }
}
