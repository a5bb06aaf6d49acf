// From floats to codes with a scale for each block, and back.
// Types: f32
#include <declops/vector_math.h>

#include "weights.h"

ARGUMENTS(Quantize, const void *w; i64 w_format; void *codes; u16 *scales; i64 n; i64 k; i64 format;
          i64 block; Fault *fault);

INLINE Vec weights_at(const Quantize *in, i64 at, i64 left) {
    return WITH_FLOAT_FORMAT(in->w_format, load_stored_upto, in->w, at, left);
}

#define NOT_FINITE 0x7fc0

// Codes reach one further below 0 than above, so the scale's sign gives that side to the larger
// weights. It is rounded away from 0 to a bfloat16, so that no weight is clipped.
INLINE u16 scale_for(const Quantize *in, i64 first, i64 count) {
    const f64 highest = in->format == INT8 ? 127 : 7;
    Vec above = splat(0), below = splat(0);
    for (i64 k = 0; k < count; k += LANES) {
        Vec x = weights_at(in, first + k, count - k);
        if (any_lane(is_nan(x - x))) return NOT_FINITE;
        above = at_least(above, x), below = at_least(below, -x);
    }
    f64 up = lane_maximum(above)[0], down = lane_maximum(below)[0];
    f64 step = fmax(fmax(up, down) / (highest + 1), fmin(up, down) / highest);
    union { f32 value; u32 bits; } scale = {(f32)step};
    scale.bits += scale.value < step;
    return (scale.bits + 0xffff) >> 16 | (up > down) << 15;
}

INLINE void store_codes(const Quantize *in, char *line, i64 at, i64 count, Vec codes) {
    Mask whole = __builtin_convertvector(codes, Mask);
    if (in->format == INT8)
        for (i64 k = 0; k < count; k++) line[at + k] = (char)whole[k];
    else
        for (i64 k = 0; k < count; k += 2)
            line[(at + k) / 2] = (char)((whole[k] & 15) | (whole[k + 1] & 15) << 4);
}

static void quantize_lines(const Quantize *in, i64 line, i64 end) {
    for (u16 *scales = in->scales + line * ceil_div(in->k, in->block); line < end; line++) {
        const i64 start = line * in->k;
        char *codes = (char *)in->codes + line * bytes_of(in->format, in->k);
        for (i64 k = 0; k < in->k; scales++) {
            i64 stop = min(k + in->block, in->k);
            *scales = scale_for(in, start + k, stop - k);
            if (*scales == NOT_FINITE) {
                declops_report(in->fault, line, 0);
                return;
            }
            T scale = stored_element(BFLOAT16, scales, 0) ?: 1;
            for (; k < stop; k += LANES) {
                Vec exact = weights_at(in, start + k, stop - k) / scale, nearest = vrint(exact);
                nearest = choose(absolute(nearest * scale) < HIGHEST, nearest, vtrunc(exact));
                store_codes(in, codes, k, min(LANES, stop - k), nearest);
            }
        }
    }
}

KERNEL(quantize, Quantize) { PARALLEL_FOR(args->n, grain_for(4 * args->k), quantize_lines, args); }

#define PIECE 256

static void dequantize_lines(const Dense *in, i64 line, i64 end) {
    T piece[PIECE];
    for (; line < end; line++)
        for (i64 k = 0; k < in->k; k += PIECE) {
            i64 count = min(PIECE, in->k - k);
            TYPED(widen_lines)(piece, 0, in, line, 1, k, count);
            memcpy(in->y + line * in->k + k, piece, count * sizeof(T));
        }
}

// Here y is the weights themselves.
KERNEL(dequantize, Dense) { PARALLEL_FOR(args->n, grain_for(args->k), dequantize_lines, args); }
