// One row by 4-bit weights [n, k], in integers. Widening each weight to a float takes longer than
// fetching it. So instead each 8 elements of x become 24-bit multiples of one unit, which is as
// fine as a float32 is beside the largest of them, and their bytes multiply the weights' nibbles.
// Types: f32
#include "weights.h"

#if VECTOR_BYTES >= 32
// The weights in one vector. The last group of a line steps back to overlap its neighbour.
#define GROUP (8 * LANES)

typedef long long Register __attribute__((vector_size(VECTOR_BYTES)));
typedef i16 Halves __attribute__((vector_size(VECTOR_BYTES)));
#define ON_INTEGERS(name, a, b) PASTE(X86_PREFIX, name)((Register)(a), (Register)(b))

// Lane l of each has to do with the elements from 8l to 8l + 7.
typedef struct {
    Mask digits[3][2];  // by significance, for the even and the odd elements
    Mask offset;        // undoes the 8 that is added to each weight, to make it unsigned
    Vec unit;
} Digits;

// The most that three signed bytes hold, less room for rounding.
#define RANGE 8355000.0f
#define LANE_EIGHTH(l, from) (from)[8 * (l)]

// The first `overlap` elements count as 0. False if an element is not finite, or all of a lane's
// are so small that the unit would not be normal.
static bool split(Digits *to, const T *x, i64 overlap) {
    Vec elements[8], largest = {0}, probe = {0};
    UNROLL for (int j = 0; j < 8; j++) {
        elements[j] = zero_unless(~first_lanes(overlap / 8), (Vec){EACH_LANE(LANE_EIGHTH, x + j)});
        largest = at_least(largest, absolute(elements[j]));
        probe += elements[j] - elements[j];
    }
    if (any_lane((probe != 0) | ((largest > 0) & (largest < 1e-30f)))) return false;
    Digits digits = {.unit = at_least(largest, splat(1e-30f)) / RANGE};
    UNROLL for (int j = 0; j < 8; j++) {
        Mask whole = (Mask)PASTE(X86_PREFIX, cvtps_epi32)(elements[j] / digits.unit);
        Bits balanced = (Bits)(whole + 0x808080) ^ 0x808080;
        digits.offset -= 8 * whole;
        UNROLL for (int d = 0; d < 3; d++)
            digits.digits[d][j % 2] |= (Mask)((balanced >> 8 * d & 255) << j / 2 * 8);
    }
    *to = digits;
    return true;
}

INLINE Mask sum_of_digit(const Mask digit[2], Mask even, Mask odd, i16 weight) {
    Halves pairs = (Halves)ON_INTEGERS(maddubs_epi16, even, digit[0]) +
                   (Halves)ON_INTEGERS(maddubs_epi16, odd, digit[1]);
    return (Mask)ON_INTEGERS(madd_epi16, pairs, (Halves){0} + weight);
}

INLINE Vec products(const bool has_vnni, const Digits *x, const char *codes) {
    Mask raised = (Mask)load((const T *)codes) ^ (i32)0x88888888;
    Mask even = raised & 0x0f0f0f0f, odd = raised >> 4 & 0x0f0f0f0f, sums = {0};
    if (has_vnni) {
#if MAY_USE_VNNI
        UNROLL for (int d = 2; d >= 0; d--)
            sums = add_quads(add_quads(sums * 256, even, x->digits[d][0]), odd, x->digits[d][1]);
#endif
    } else {
        sums = sum_of_digit(x->digits[0], even, odd, 1);
        sums += sum_of_digit(x->digits[1], even, odd, 256);
        sums += sum_of_digit(x->digits[2], even, odd, 1) * 65536;
    }
    return __builtin_convertvector(sums + x->offset, Vec) * x->unit;
}

// All the scales of a group take so many `bytes`. A copy of them in each 16 bytes of a vector lets
// one shuffle give every lane its own, as a float32.
INLINE Vec scales_at(const int bytes, const char *from, Mask order) {
    i64 word = 0;
    memcpy(&word, from, min(bytes, 8));
    Register copies = bytes == 2   ? (Register)((Halves){0} + (i16)word)
                      : bytes == 4 ? (Register)((Mask){0} + (i32)word)
                                   : (Register){0} + word;
#if VECTOR_BYTES == 64
    if (bytes == 16) copies = _mm512_broadcast_i32x4(_mm_loadu_si128((const void *)from));
#endif
    return (Vec)ON_INTEGERS(shuffle_epi8, copies, order);
}

typedef struct {
    const Dense *in;
    const Digits *x;
} Job;

#define LINES 4
#define EACH_LINE UNROLL for (int j = 0; j < LINES; j++)

INLINE i64 scale_bytes(const Dense *in) { return in->scale_format == PLAIN ? 4 : 2; }

INLINE void dot_lines(const bool has_vnni, const int bytes, const Job *job, i64 begin, i64 end) {
    const Dense in = *job->in;
    const i64 stream = ceil_div(end - begin, LINES), blocks = ceil_div(in.k, in.block);
    const i64 size = scale_bytes(&in), shift = __builtin_ctzll(in.block);
    const Mask own = 8 * lane_numbers() >> shift;
    const Mask order = size == 4 ? 0x03020100 + own * 0x04040404 : 0x01008080 + own * 0x02020000;
    for (i64 first = begin; first < begin + stream; first++) {
        Vec sums[LINES] = {0};
        i64 lines[LINES];
        EACH_LINE lines[j] = min(first + j * stream, end - 1);
        const Digits *x = job->x;
        for (i64 k = 0; k < in.k; k += GROUP, x++) {
            u64 start = min(k, in.k - GROUP), block = start >> shift;
            EACH_LINE {
                const char *codes = line_at(&in, lines[j]) + start / 2;
                const char *scales = (const char *)in.scales + (lines[j] * blocks + block) * size;
                __builtin_prefetch(codes + AHEAD_BYTES);
                Vec terms = products(has_vnni, x, codes);
                sums[j] = mul_add(terms, scales_at(bytes, scales, order), sums[j]);
            }
        }
        EACH_LINE in.y[lines[j]] = lane_sum(sums[j])[0];
    }
}

INLINE void dot_any_lines(const bool has_vnni, const Job *job, i64 begin, i64 end) {
    i64 bytes = ceil_div(GROUP, job->in->block) * scale_bytes(job->in);
    if (bytes == 2) dot_lines(has_vnni, 2, job, begin, end);
    else if (bytes == 4) dot_lines(has_vnni, 4, job, begin, end);
    else if (bytes == 8 || VECTOR_BYTES == 32) dot_lines(has_vnni, 8, job, begin, end);
    else dot_lines(has_vnni, 16, job, begin, end);
}

static void multiply_lines(const Job *job, i64 begin, i64 end) {
    if (MAY_USE_VNNI && job->in->has_vnni) dot_any_lines(true, job, begin, end);
    else dot_any_lines(false, job, begin, end);
    Product done = part_of(job->in, 0, 1, begin, end - begin);
    apply_epilogue_in_place(&done);
}

bool TYPED(multiply_nibbles)(const Dense *in, i64 grain) {
    bool has_usual_blocks = in->block >= 32 && __builtin_popcountll(in->block) == 1;
    if (!has_usual_blocks || in->k < GROUP || in->k % min(in->block, GROUP)) return false;
    Digits *digits = declops_thread_scratch();
    for (i64 k = 0; k < in->k; k += GROUP) {
        i64 start = min(k, in->k - GROUP);
        if (!split(digits + k / GROUP, in->x + start, k - start)) return false;
    }
    Job job = {in, digits};
    PARALLEL_FOR(in->n, grain, multiply_lines, &job);
    return true;
}
#endif
