// Tiles that Winograd's algorithm would get wrong, and the direct sums that they get instead.
//
// Its transforms mix all the pixels of a tile, so every window has a rounding error in proportion
// to the largest of them. Beside a no-data marker, that is more than the window's whole sum.
// Types: f32
#include "../common/ordering.h"
#include "winograd.h"

// A pixel is significant if some value in it, times its channel's largest weight, is within this
// factor of the largest such product in the tile.
#define MAX_RATIO 64

typedef struct {
    const Winograd *args;
    const Axis *axes;
    i64 group;
    Place place;
} Patch;

// Null for a pixel of the padding.
INLINE const T *pixel_at(const Patch *tile, i64 kd, i64 i, i64 j) {
    const Axis *axes = tile->axes, down = axes[HEIGHT], across = axes[WIDTH];
    i64 slice = position_of(axes + DEPTH, tile->place.slice, kd);
    i64 row = tile->place.row - down.before + i * down.dilation;
    i64 column = tile->place.column - across.before + j * across.dilation;
    if (slice < 0 || !is_within(row, down.length) || !is_within(column, across.length)) return NULL;
    row += (tile->place.sample * axes[DEPTH].length + slice) * down.length;
    i64 group = (row * across.length + column) * tile->args->groups + tile->group;
    return tile->args->src + group * tile->args->in_channels;
}

// The magnitudes of a vector of x's channels, each times its largest weight.
INLINE Vec weighted(const Patch *tile, const T *x, i64 kd, i64 c) {
    const Winograd *args = tile->args;
    const T *weights = args->weight_peaks + tile->group * term_count(args) + kd * args->in_channels;
    i64 left = args->in_channels - c;
    return absolute(load_upto(x + c, left, 0)) * load_upto(weights + c, left, 0);
}

// The members of a merged group share no sum, so each is judged by itself. Channel c of the group
// has the bit c % MAX_MERGED in a set, and a sole member has all the bits.
typedef struct {
    unsigned channels;
    unsigned windows;  // that have no significant pixel yet, with the bit 4 * row + column
    int pixels;        // that are significant
} Member;

// The largest weighted value for each bit of a set of channels.
INLINE void find_largest(const Patch *tile, const T *values, Vec largest[MAX_MERGED / LANES]) {
    i64 ins = tile->args->in_channels;
    UNROLL for (int k = 0; k < MAX_MERGED / LANES; k++) {
        Vec most = {0};
        for (i64 kd = 0; kd < tile->axes[DEPTH].taps; kd++)
            for (i64 c = k * LANES; c < ins; c += MAX_MERGED)
                most = at_least(most, weighted(tile, values + kd * ins, kd, c));
        largest[k] = most;
    }
}

INLINE T largest_of(const T *x, i64 count) {
    T most = 0;
    for (i64 k = 0; k < count; k++) most = x[k] > most ? x[k] : most;
    return most;
}

// Lists the members that may have an outlier, and gives how many. Nearly always there are none,
// since the floors show that every window has a significant pixel.
INLINE int find_members(const Patch *tile, const T *peaks, Member *members, T least[MAX_MERGED]) {
    const Winograd *args = tile->args;
    i64 size = args->members > 1 ? args->in_channels / args->members : MAX_MERGED;
    Vec highs[MAX_MERGED / LANES], floors[MAX_MERGED / LANES];
    find_largest(tile, peaks, highs);
    find_largest(tile, peaks + FLOORS, floors);
    int count = 0;
    for (i64 first = 0; first < args->members * size; first += size) {
        T bound = largest_of((const T *)highs + first, size) * (1.0f / MAX_RATIO);
        if (largest_of((const T *)floors + first, size) >= bound) continue;
        for (i64 c = 0; c < size; c++) least[first + c] = bound;
        i64 rows = windows_within(tile->axes + HEIGHT, tile->place.row, args->m);
        i64 columns = windows_within(tile->axes + WIDTH, tile->place.column, args->m);
        unsigned first_column = 0x1111u >> 4 * (4 - rows), first_row = (1u << columns) - 1;
        unsigned windows = first_column * first_row;
        members[count++] = (Member){((1u << size) - 1) << first, windows, 0};
    }
    return count;
}

// The set of channels in which a pixel is significant; for a sole member, some of them.
// It is -1 for a pixel of the padding.
INLINE int significant_channels(const Patch *tile, i64 i, i64 j, const T least[MAX_MERGED]) {
    int found = 0;
    bool is_real = false, is_sole = tile->args->members == 1;
    for (i64 kd = 0; kd < tile->axes[DEPTH].taps; kd++) {
        const T *x = pixel_at(tile, kd, i, j);
        is_real |= x != NULL;
        for (i64 c = 0; x && c < tile->args->in_channels && !(is_sole && found); c += LANES) {
            Mask is_significant = weighted(tile, x, kd, c) >= load(least + c % MAX_MERGED);
            found |= lane_bits(is_significant) << c % MAX_MERGED;
        }
    }
    return is_real ? found : -1;
}

// The set of windows that read a pixel: those in rows i - 2 to i, and in columns j - 2 to j.
INLINE unsigned readers_of(int i, int j) {
    return (0x111u << 4 * i >> 8 & 0x1111) * (7u << j >> 2 & 15);
}

// Every window needs a significant pixel. Since a weight of 0 may keep a window from reading one,
// there must also be more of them than a row or a column has, or else half of all.
bool has_outlier(const Winograd *args, i64 group, Place place, const T *peaks) {
    const Patch tile = {args, (const Axis *)args->axes, group, place};
    Member members[MAX_MERGED];
    T least[MAX_MERGED] = {0};
    int count = find_members(&tile, peaks, members, least), side = args->m + 2, real = 0;

    // The middle rows come first, since they are in the most windows.
    static const int rows[] = {2, 3, 1, 0, 4, 5};
    for (const int *row = rows; row < rows + side && count; row++) {
        for (int column = 0; column < side; column++) {
            int found = significant_channels(&tile, *row, column, least);
            if (found < 0) continue;
            real++;
            for (Member *member = members; member < members + count; member++) {
                bool is_significant = found & member->channels;
                member->pixels += is_significant;
                member->windows &= ~(is_significant * readers_of(*row, column));
            }
        }
        while (count && !members[count - 1].windows && members[count - 1].pixels > side) count--;
    }
    for (Member *member = members; member < members + count; member++)
        if (member->windows || (member->pixels <= side && 2 * member->pixels < real)) return true;
    return false;
}

void copy_patches(const Winograd *args, i64 group, const Place *places, i64 tiles, T *patches) {
    i64 ins = args->in_channels, side = args->m + 2;
    for (i64 t = 0; t < tiles; t++) {
        Patch tile = {args, (const Axis *)args->axes, group, places[t]};
        for (i64 pixel = 0; pixel < side * side; pixel++, patches += patch_pitch(args))
            for (i64 kd = 0; kd < tile.axes[DEPTH].taps; kd++) {
                const T *x = pixel_at(&tile, kd, pixel / side, pixel % side);
                if (x) memcpy(patches + kd * ins, x, ins * sizeof(T));
                else memset(patches + kd * ins, 0, ins * sizeof(T));
            }
    }
}

// A row of the product is a window, and a step along its depth is a (term, kh, kw).
typedef struct {
    _Alignas(CACHE_LINE) T panel[DEPTH_BLOCK * PANEL];
    i64 a_rows[16 * MAX_TILES], c_rows[16 * MAX_TILES];
    i64 a_steps[DEPTH_BLOCK], b_steps[DEPTH_BLOCK], b_columns[PANEL];
} Tables;

void convolve_patches(const Winograd *args, i64 group, const T *patches, i64 tiles, i64 column,
                      i64 columns, T *sums, i64 plane) {
    THREAD_BUFFER(Tables, tables, 1);
    i64 m = args->m, side = m + 2, pitch = patch_pitch(args), depth = 9 * term_count(args);
    Gathered product = {patches, tables->panel, .a_rows = tables->a_rows,
                        .a_steps = tables->a_steps, .c_rows = tables->c_rows};
    for (i64 t = 0; t < tiles; t++)
        for (i64 window = 0; window < m * m; window++, product.rows++) {
            tables->a_rows[product.rows] = ((t * side + window / m) * side + window % m) * pitch;
            tables->c_rows[product.rows] = window * plane + t * COLUMN_BLOCK;
        }
    for (i64 first = 0, most = even_block(depth, DEPTH_BLOCK); first < depth; first += most) {
        product.depth = min(most, depth - first), product.accumulates = first > 0;
        list_offsets(as_walk(args->b_depth), first, product.depth, tables->b_steps);
        for (i64 k = first; k < first + product.depth; k++)
            tables->a_steps[k - first] = (k % 9 / 3 * side + k % 3) * pitch + k / 9;
        for (i64 j = 0; j < columns; j += PANEL) {
            i64 width = min(PANEL, columns - j);
            list_offsets(as_walk(args->b_columns), column + j, width, tables->b_columns);
            pack_stored(tables->panel, args->b, args->b_format, group * args->b_group,
                        tables->b_steps, product.depth, tables->b_columns, width);
            product.c = sums + j, product.columns = round_up(width, LANES);
            multiply_gathered(&product);
        }
    }
}
