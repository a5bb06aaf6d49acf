// The circular functions and their inverses.
// Types: floats
#include <declops/formula.h>
#include <declops/pair.h>
#include <declops/wide.h>

// pi / 2 in pieces whose products with a count of quarter turns are exact, up to REDUCIBLE.
#define WIDELY_REDUCIBLE 2.5e7f
static const f64 WIDE_QUARTER_TURN[] = {0x1.921fb54p0, 0x1.10b4612p-30, -0x1.676733bp-60,
                                        0x1.701b839a25205p-92};
#if IS_DOUBLE
#define REDUCIBLE WIDELY_REDUCIBLE
#define QUARTER_TURN WIDE_QUARTER_TURN
#elif HAS_FMA
#define REDUCIBLE 1e5f
static const T QUARTER_TURN[] = {0x1.921fb6p0f, -0x1.777a5cp-25f, -0x1.ee59dap-50f};
#else
#define REDUCIBLE 6e3f
static const T QUARTER_TURN[] = {0x1.922p0f, -0x1.2aep-18f, -0x1.deap-31f, 0x1.184p-44f,
                                 0x1.a62634p-58f};
#endif

// For |r| <= pi / 2.
INLINE Vec reduced_sine(Vec r) {
    Vec z = r * r;
#if IS_DOUBLE  // error 2^-61
    Vec tail = POLYNOMIAL(z, -0.16666666666666666, 0.008333333333333194, -0.00019841269841209123,
                          2.7557319211120364e-06, -2.505210687121127e-08, 1.605893962399424e-10,
                          -7.642989311308954e-13, 2.7211515674226488e-15);
#else  // error 2^-27
    Vec tail = POLYNOMIAL(z, -0.16666658f, 0.008333035f, -0.00019807159f, 2.6001724e-06f);
#endif
    return mul_add(r * z, tail, r);
}

// sin(size + phase * pi / 2), for 0 <= size <= REDUCIBLE and a phase of 0 or 1.
INLINE Vec shifted_sine(Vec size, T phase) {
    Vec rounded = mul_add(size, splat((T)0.3183098861837907), splat(phase / 2)) + ROUNDER;
    Vec quarters = mul_add(rounded - ROUNDER, splat(-2), splat(phase)), r = size;
    UNROLL for (size_t k = 0; k < sizeof QUARTER_TURN / sizeof(T); k++)
        r = mul_add(quarters, splat(QUARTER_TURN[k]), r);
    // Each half turn flips the sign.
    return (Vec)((Bits)reduced_sine(r) ^ (Bits)rounded << (8 * ELEMENT_BYTES - 1));
}

// The same up to WIDELY_REDUCIBLE, for float32.
INLINE Vec widely_shifted_sine(Vec size, f64 phase) {
    typedef u64 Words __attribute__((vector_size(VECTOR_BYTES)));
    Wide angles = widen(size);
    UNROLL for (int part = 0; part < WIDE_PARTS; part++) {
        Doubles r = angles.part[part], rounded = (r * 0.3183098861837907 + phase / 2) + 0x1.8p52;
        Doubles quarters = phase - 2 * (rounded - 0x1.8p52);
        UNROLL for (int k = 0; k < 3; k++) r += quarters * WIDE_QUARTER_TURN[k];
        angles.part[part] = (Doubles)((Words)r ^ (Words)rounded << 63);
    }
    return reduced_sine(narrow(angles));
}

// Huge arguments need hundreds of digits of pi, which the C library has.
static Vec with_large_lanes(Vec size, Vec result, T phase) {
    if (!IS_DOUBLE) result = choose(size > REDUCIBLE, widely_shifted_sine(size, phase), result);
    if (!any_lane(size > WIDELY_REDUCIBLE)) return result;
    for (int lane = 0; lane < LANES; lane++)
        if (size[lane] > WIDELY_REDUCIBLE) result[lane] = (T)(phase ? cos : sin)(size[lane]);
    return result;
}

INLINE Vec any_shifted_sine(Vec size, T phase) {
    Vec result = shifted_sine(size, phase);
    return any_lane(size > REDUCIBLE) ? with_large_lanes(size, result, phase) : result;
}

FORMULA(sin, x) {
    Vec size = absolute(x);
    return (Vec)((Bits)any_shifted_sine(size, 0) ^ (Bits)x ^ (Bits)size);
}
FORMULA(cos, x) { return any_shifted_sine(absolute(x), 1); }
FORMULA(tan, x) { return sin_of(x) / cos_of(x); }

// For 0 <= t <= 1.
INLINE Vec reduced_arc_tangent(Vec t) {
    Vec z = t * t;
#if IS_DOUBLE  // error 2^-55
    Vec tail = POLYNOMIAL(z, -0.3333333333333186, 0.19999999999755116, -0.14285714271339087,
                          0.11111110678840927, -0.09090901236569242, 0.07692212940394202,
                          -0.06665860420451027, 0.058773080099932665, -0.05239233723527921,
                          0.04673951185231265, -0.040926406267544235, 0.03406783378732154,
                          -0.02582680347353698, 0.01697801979202309, -0.009184530584386206,
                          0.0038559506345740243, -0.0011640596133771104, 0.0002230189558147079,
                          -2.0258123396973918e-05);
#else  // error 2^-25
    Vec tail = POLYNOMIAL(z, -0.33333153f, 0.19993773f, -0.14211062f, 0.10666031f, -0.075522736f,
                          0.043212596f, -0.016368398f, 0.0029208132f);
#endif
    return mul_add(t * z, tail, t);
}

// So many quarters of a turn, and an angle.
INLINE Vec after_quarters(Vec quarters, Vec angle) {
    const Pair quarter = pair_constant(1.5707963267948966, 6.123233995736766e-17);
    return quarters * quarter.high + (quarters * quarter.low + angle);
}

FORMULA(atan2, y, x) {
    Vec rise = absolute(y), run = absolute(x);
    Mask steep = rise > run, leftward = with_sign_of(x, splat(1)) < 0;
    Vec slope = choose(steep, run, rise) / choose(steep, rise, run);
    slope = choose(rise == run, zero_unless(rise != 0, splat(1)), slope);  // 0 / 0 and inf / inf
    Vec angle = reduced_arc_tangent(slope);
    Vec quarters = choose(steep, splat(1), zero_unless(leftward, splat(2)));
    angle = choose(steep ^ leftward, -angle, angle);
    return with_sign_of(y, after_quarters(quarters, angle));
}

// The arc sine of a size up to 1/2. A larger one has pi/2 less twice this.
INLINE Vec reduced_arc_sine(Vec size) {
    Mask is_large = size > (T)0.5;
    Vec z = choose(is_large, (1 - size) * (T)0.5, size * size);
    Vec s = choose(is_large, vsqrt(z), size);
#if IS_DOUBLE  // error 2^-55
    Vec tail = POLYNOMIAL(z, 0.1666666666666539, 0.07500000000342377, 0.044642856823858885,
                          0.03038195931827517, 0.022371753802410094, 0.0173597672141965,
                          0.01388463488419493, 0.012173047466398438, 0.00651184834275604,
                          0.019571148934957924, -0.01628962253990172, 0.03195579168925313);
#else  // error 2^-27
    Vec tail = POLYNOMIAL(z, 0.16666754f, 0.074952416f, 0.045477092f, 0.024147637f, 0.042218503f);
#endif
    return mul_add(s * z, tail, s);
}

FORMULA(arcsin, x) {
    Vec size = absolute(x), angle = reduced_arc_sine(size);
    return with_sign_of(x, choose(size > (T)0.5, after_quarters(splat(1), -2 * angle), angle));
}

FORMULA(arccos, x) {
    Mask is_large = absolute(x) > (T)0.5;
    Vec angle = with_sign_of(x, reduced_arc_sine(absolute(x)));
    Vec quarters = choose(is_large, zero_unless(x < 0, splat(2)), splat(1));
    return after_quarters(quarters, choose(is_large, 2 * angle, -angle));
}

// The slope of atan2(y, x) along y. The squares are scaled so that they stay in range.
FORMULA(atan2_bp, y, x, grad) {
    Vec scale = maximum(absolute(y), absolute(x)), u = y / scale, v = x / scale;
    return grad * zero_unless(scale != HIGHEST, v / mul_add(u, u, v * v) / scale);
}
