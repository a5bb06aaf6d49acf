// Turning the hue and scaling the saturation of pixels, in [outer, 3, inner].
// Types: floats
#include <declops/kernel.h>
#include <declops/vector_math.h>

ARGUMENTS(Colours, const T *x; T *y; i64 outer; i64 inner; const f64 *amount; i64 hue);

// Interleaved pixels are sorted into planes this many at a time.
#define BLOCK 256

// `sixths` is the turn, from 0 to 6.
INLINE void turn_hue(Vec rgb[3], Vec value, Vec chroma, T sixths) {
    Mask red = rgb[0] == value, green = rgb[1] == value;
    Vec lean = choose(red, rgb[1] - rgb[2], choose(green, rgb[2] - rgb[0], rgb[0] - rgb[1]));
    Vec hue = lean / chroma + zero_unless(~red, choose(green, splat(2), splat(4))) + sixths;
    UNROLL for (int channel = 0; channel < 3; channel++) {
        Vec k = hue + (T)(5 - 2 * channel);  // from 0 to 16
        k -= zero_unless(k >= 6, choose(k >= 12, splat(12), splat(6)));
        rgb[channel] = value - chroma * clamp(at_most(k, 4 - k), splat(0), splat(1));
    }
}

// The distances from the brightest channel grow by `factor`, until the darkest reaches 0.
INLINE void scale_saturation(Vec rgb[3], Vec value, Vec chroma, T factor) {
    Vec stretch = at_least(at_most(splat(factor), value / chroma), splat(0));
    UNROLL for (int channel = 0; channel < 3; channel++)
        rgb[channel] = value - (value - rgb[channel]) * stretch;
}

static void adjust_planes(const Colours *args, const T *x, T *y, i64 count, i64 pitch) {
    bool hue = args->hue;
    T amount = hue ? 6 * (*args->amount - floor(*args->amount)) : *args->amount;
    for (i64 i = 0; i < count; i += LANES) {
        Vec given[3], rgb[3];
        UNROLL for (int k = 0; k < 3; k++) given[k] = load_upto(x + k * pitch + i, count - i, 0);
        Vec value = maximum(maximum(given[0], given[1]), given[2]);
        Vec least = at_most(at_most(given[0], given[1]), given[2]);
        // Where the chroma would overflow, the pixel is halved for the time being.
        Mask huge = value - least == HIGHEST;
        Vec down = choose(huge, splat(0.5), splat(1)), up = choose(huge, splat(2), splat(1));
        Vec chroma = value * down - least * down;
        UNROLL for (int k = 0; k < 3; k++) rgb[k] = given[k] * down;
        if (hue) turn_hue(rgb, value * down, chroma, amount);
        else scale_saturation(rgb, value * down, chroma, amount);
        UNROLL for (int k = 0; k < 3; k++) {
            Vec result = nan_where(chroma - chroma, choose(chroma == 0, given[k], rgb[k] * up));
            store_upto(y + k * pitch + i, count - i, result);
        }
    }
}

static void adjust_pixels(const Colours *args, i64 begin, i64 end) {
    for (i64 count, inner = args->inner; begin < end; begin += count) {
        i64 at = begin / inner * 3 * inner + begin % inner;
        const T *x = args->x + at;
        T *y = args->y + at, planes[3][BLOCK];
        count = min(end - begin, inner > 1 ? inner - begin % inner : BLOCK);
        if (inner > 1) {
            adjust_planes(args, x, y, count, inner);
            continue;
        }
        for (i64 i = 0; i < count; i++) UNROLL for (int k = 0; k < 3; k++) planes[k][i] = *x++;
        adjust_planes(args, (T *)planes, (T *)planes, count, BLOCK);
        for (i64 i = 0; i < count; i++) UNROLL for (int k = 0; k < 3; k++) *y++ = planes[k][i];
    }
}

KERNEL(adjust_colours, Colours) {
    PARALLEL_FOR(args->outer * args->inner, grain_for(8), adjust_pixels, args);
}

#if IS_DOUBLE
ARGUMENTS(Amount, const T *amount; Fault *fault);

KERNEL(check_amount, Amount) {
    T amount = *args->amount;
    if (!isfinite(amount)) declops_report(args->fault, 0, isnan(amount) ? 0 : amount > 0 ? 1 : -1);
}
#endif
