// Finding the tiles of an image for Winograd's algorithm, and transforming their positions.
// Types: f32
#include "winograd.h"

static const T zeros[CHANNEL_BLOCK];

INLINE i64 first_window(const Axis *axis, i64 m, i64 tile) {
    return tile / axis->dilation * m * axis->dilation + tile % axis->dilation;
}

void place_tiles(const Axis *axes, i64 m, i64 first, i64 count, Place *places) {
    i64 down = tiles_along(axes + HEIGHT, m), across = tiles_along(axes + WIDTH, m);
    for (i64 tile = first; tile < first + count; tile++) {
        i64 band = tile / across, layer = band / down;
        *places++ = (Place){layer / axes[DEPTH].windows, layer % axes[DEPTH].windows,
                            first_window(axes + HEIGHT, m, band % down),
                            first_window(axes + WIDTH, m, tile % across)};
    }
}

void find_pixels(Pixels *pixels, Image image, const i64 lengths[SPATIAL], const Axis *axes,
                 Place corner, i64 side) {
    i64 height = lengths[HEIGHT], width = lengths[WIDTH], spacing = axes[WIDTH].dilation;
    const T **at = pixels->at;
    for (i64 i = 0; i < side; i++) {
        i64 row = corner.row + i * axes[HEIGHT].dilation;
        i64 start = ((corner.sample * lengths[DEPTH] + corner.slice) * height + row) * width;
        i64 columns = corner.slice >= 0 && is_within(row, height) ? width : 0;
        for (i64 j = 0, column = corner.column; j < side; j++, column += spacing)
            *at++ = is_within(column, columns) ? image.data + (start + column) * image.channels
                                               : zeros;
    }
}

void pad_pixels(Pixels *pixels, i64 side, i64 channel, i64 count, Vec room[MAX_POINTS]) {
    for (i64 k = 0; k < side * side; k++) {
        room[k] = load_first(pixels->at[k] + channel, count, 0);
        pixels->at[k] = (const T *)(room + k);
    }
}

// The inner m by m pixels make four quarters, and every window holds the whole of one.
enum { RIM = 4, REGIONS };
INLINE int region_of(int m, int i, int j) {
    if (i == 0 || j == 0 || i > m || j > m) return RIM;
    return 2 * (i > m / 2) + (j > m / 2);
}

INLINE void transform_vectors(int m, T *points, i64 plane, T *peaks, const Pixels *pixels,
                              i64 count) {
    for (i64 c = 0; c < count; c += LANES) {
        T *to = points + c;
        Vec of[REGIONS] = {0};
        TRANSFORM_SQUARE(m + 2, m + 2,
                         noted(of + region_of(m, i, j), load(pixels->at[i * (m + 2) + j] + c)),
                         transform_positions(m, line), (store(to, line[j]), to += plane));
        if (!peaks) continue;
        Vec inner = at_least(at_least(of[0], of[1]), at_least(of[2], of[3]));
        store(peaks + c, at_least(inner, of[RIM]));
        store(peaks + FLOORS + c, at_most(at_most(of[0], of[1]), at_most(of[2], of[3])));
    }
}

static void transform_whole(i64 m, T *points, i64 plane, T *peaks, const Pixels *pixels,
                            i64 count) {
    if (m == 2) transform_vectors(2, points, plane, peaks, pixels, count);
    else if (peaks) transform_vectors(4, points, plane, peaks, pixels, count);
    else transform_vectors(4, points, plane, NULL, pixels, count);
}

void transform_source(T *points, i64 plane, T *peaks, Image src, i64 count, const Axis *axes,
                      Place place, i64 kd, i64 m) {
    i64 lengths[] = {axes[DEPTH].length, axes[HEIGHT].length, axes[WIDTH].length};
    Place corner = {place.sample, position_of(axes + DEPTH, place.slice, kd),
                    place.row - axes[HEIGHT].before, place.column - axes[WIDTH].before};
    for (i64 c = 0; c < count; c += CHANNEL_BLOCK) {
        i64 block = min(count - c, CHANNEL_BLOCK), whole = block - block % LANES;
        Pixels pixels;
        find_pixels(&pixels, (Image){src.data + c, src.channels}, lengths, axes, corner, m + 2);
        transform_whole(m, points + c, plane, peaks ? peaks + c : NULL, &pixels, whole);
        if (whole == block) continue;
        Vec room[MAX_POINTS];
        pad_pixels(&pixels, m + 2, whole, block - whole, room);
        transform_whole(m, points + c + whole, plane, peaks ? peaks + c + whole : NULL, &pixels,
                        LANES);
    }
}
