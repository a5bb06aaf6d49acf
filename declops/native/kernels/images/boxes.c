// Choosing among boxes that overlap, and drawing boxes. A box is (y1, x1, y2, x2).
// Types: floats
#include <declops/kernel.h>

// The `count` candidates in `order` are kept, until `limit` are, unless one that is kept overlaps
// them by more than `threshold`. There are `boxes`, or else a matrix of `overlaps`. `kept` is
// padded with -1.
// The scratch has room for five lists of `limit` elements.
ARGUMENTS(Suppress, const T *boxes; const T *overlaps; const i64 *order; const u8 *eligible;
          i64 *kept; i64 count; i64 limit; f64 threshold);

enum { TOP, LEFT, BOTTOM, RIGHT, AREA, PARTS };

INLINE void measure(T box[PARTS], const T *corners) {
    for (int k = 0; k < 2; k++) {
        bool is_flipped = corners[k] > corners[k + 2];
        box[TOP + k] = corners[k + 2 * is_flipped], box[BOTTOM + k] = corners[k + 2 * !is_flipped];
    }
    box[AREA] = (box[BOTTOM] - box[TOP]) * (box[RIGHT] - box[LEFT]);
}

static bool meets_any(const T box[PARTS], const T *lists, i64 count, i64 pitch, T threshold) {
    for (i64 j = 0; j < count; j += LANES) {
        Vec other[PARTS], shared = splat(1);
        UNROLL for (int k = 0; k < PARTS; k++)
            other[k] = load_upto(lists + k * pitch + j, count - j, 0);
        UNROLL for (int k = 0; k < 2; k++) {
            Vec end = at_most(other[BOTTOM + k], splat(box[BOTTOM + k]));
            shared *= at_least(end - at_least(other[TOP + k], splat(box[TOP + k])), splat(0));
        }
        if (any_lane(shared / (box[AREA] + other[AREA] - shared) > threshold)) return true;
    }
    return false;
}

KERNEL(suppress, Suppress) {
    T *lists = declops_thread_scratch(), box[PARTS] = {0}, threshold = args->threshold;
    i64 found = 0, limit = args->limit;
    for (i64 k = 0; k < args->count && found < limit; k++) {
        i64 candidate = args->order[k];
        bool is_out = !args->eligible[candidate];
        if (args->boxes) {
            measure(box, args->boxes + 4 * candidate);
            is_out = is_out || meets_any(box, lists, found, limit, threshold);
        }
        for (i64 j = 0; args->overlaps && j < found && !is_out; j++)
            is_out = args->overlaps[candidate * args->count + args->kept[j]] > threshold;
        if (is_out) continue;
        for (int part = 0; part < PARTS; part++) lists[part * limit + found] = box[part];
        args->kept[found++] = candidate;
    }
    while (found < limit) args->kept[found++] = -1;
}

// `owners` is [images, height, width]: the last of its image's boxes whose outline covers each
// pixel, or -1. The corners are in pixels.
ARGUMENTS(Outlines, const T *corners; i64 *owners; i64 images; i64 boxes; i64 height; i64 width);

INLINE i64 pixel_of(T position, i64 length) {
    return position > -1 ? (i64)fmin(position, length) : -1;
}

static void outline_range(const Outlines *in, i64 image, i64 end) {
    for (i64 height = in->height, width = in->width; image < end; image++) {
        i64 *owners = memset(in->owners + image * height * width, -1, height * width * sizeof(i64));
        for (i64 box = 0; box < in->boxes; box++) {
            const T *corners = in->corners + (image * in->boxes + box) * 4;
            if (isnan(corners[TOP] + corners[LEFT] + corners[BOTTOM] + corners[RIGHT])) continue;
            i64 top = pixel_of(corners[TOP], height), bottom = pixel_of(corners[BOTTOM], height);
            i64 left = pixel_of(corners[LEFT], width), right = pixel_of(corners[RIGHT], width);
            for (i64 y = max(top, 0); y <= min(bottom, height - 1) && left <= right; y++) {
                i64 step = y == top || y == bottom ? 1 : max(right - left, 1);
                for (i64 x = left; x <= right; x += step)
                    if (0 <= x && x < width) owners[y * width + x] = box;
            }
        }
    }
}

KERNEL(outline_boxes, Outlines) {
    PARALLEL_FOR(args->images, grain_for(args->height * args->width), outline_range, args);
}
