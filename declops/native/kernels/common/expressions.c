// Each action rounds as the formula that it stands for, so no bit of a result changes.
// Types: floats
#include "expressions.h"

enum {
    LOAD, STORE, ADD, SUBTRACT, SUBTRACT_FROM, MULTIPLY, DIVIDE, DIVIDE_INTO, MASK, ADD_PRODUCT,
    SUBTRACT_PRODUCT, SQUARE, NEGATE, ABS, SQRT, PREFETCH,
};
EXPORT(expression, LOAD, STORE, ADD, SUBTRACT, SUBTRACT_FROM, MULTIPLY, DIVIDE, DIVIDE_INTO, MASK,
       ADD_PRODUCT, SUBTRACT_PRODUCT, SQUARE, NEGATE, ABS, SQRT, PREFETCH);

// Enough vectors to hide the choice of an action, with registers to spare.
#define BLOCK 8

// An array is read in bursts, with long gaps, which the processor's own prefetching does not fill.
#define AHEAD_BYTES 2048

#define EACH_VECTOR UNROLL for (int k = 0; k < vectors; k++)

// An operand whose elements are all alike is loaded only once.
#define EACH(formula)                                                                            \
    if (x->step) EACH_VECTOR total[k] = formula(total[k], load(at + k * LANES));                 \
    else {                                                                                       \
        Vec alike = load(at);                                                                    \
        EACH_VECTOR total[k] = formula(total[k], alike);                                         \
    }                                                                                            \
    break

// Of a product's two operands, it is the factor that is most often such.
#define EACH_PRODUCT(formula)                                                                    \
    {                                                                                            \
        const FormulaArray *y = values + term->factor;                                           \
        const T *by = (const T *)y->at + start * y->pitch;                                        \
        const i64 step = LANES * x->step, other = LANES * y->step;                               \
        Vec alike = load(by);                                                                    \
        if (step && !other) {                                                                    \
            EACH_VECTOR total[k] = formula(total[k], load(at + k * LANES) * alike);              \
        } else {                                                                                 \
            EACH_VECTOR total[k] = formula(total[k], load(at + k * step) * load(by + k * other)); \
        }                                                                                        \
    }                                                                                            \
    break

INLINE Vec second(Vec a __attribute__((unused)), Vec b) { return b; }
INLINE Vec minus(Vec a, Vec b) { return a - b; }
INLINE Vec taken_from(Vec a, Vec b) { return b - a; }
INLINE Vec times(Vec a, Vec b) { return a * b; }
INLINE Vec over(Vec a, Vec b) { return a / b; }
INLINE Vec under(Vec a, Vec b) { return b / a; }
INLINE Vec masked(Vec a, Vec b) { return zero_unless(b != 0, a); }

INLINE void evaluate_block(const int vectors, i64 start, const Term *term, const Term *end,
                           const FormulaArray *values, const bool *streams) {
    Vec total[BLOCK];
    EACH_VECTOR total[k] = splat(0);
    for (; term < end; term++) {
        const FormulaArray *x = values + term->operand;
        T *at = (T *)x->at + start * x->pitch;
        switch (term->action) {
        case LOAD: EACH(second);
        case ADD: EACH(plus);
        case SUBTRACT: EACH(minus);
        case SUBTRACT_FROM: EACH(taken_from);
        case MULTIPLY: EACH(times);
        case DIVIDE: EACH(over);
        case DIVIDE_INTO: EACH(under);
        case MASK: EACH(masked);
        case ADD_PRODUCT: EACH_PRODUCT(plus);
        case SUBTRACT_PRODUCT: EACH_PRODUCT(minus);
        case SQUARE: EACH_VECTOR total[k] *= total[k]; break;
        case NEGATE: EACH_VECTOR total[k] = -total[k]; break;
        case ABS: EACH_VECTOR total[k] = absolute(total[k]); break;
        case SQRT: EACH_VECTOR total[k] = vsqrt(total[k]); break;
        case PREFETCH:
            UNROLL for (int k = 0; k < vectors * VECTOR_BYTES; k += CACHE_LINE)
                __builtin_prefetch((const char *)at + AHEAD_BYTES + k);
            break;
        case STORE:
            if (streams[term->operand]) EACH_VECTOR stream(at + k * LANES, total[k]);
            else EACH_VECTOR store(at + k * LANES, total[k]);
            break;
        default: __builtin_unreachable();
        }
    }
}

static void evaluate(i64 count, const Term *terms, const Term *end, const FormulaArray *values,
                     const bool *streams) {
    i64 start = 0;
    for (; start + BLOCK * LANES <= count; start += BLOCK * LANES)
        evaluate_block(BLOCK, start, terms, end, values, streams);
    for (; start + 3 * LANES <= count; start += 3 * LANES)
        evaluate_block(3, start, terms, end, values, streams);
    for (; start < count; start += LANES) evaluate_block(1, start, terms, end, values, streams);
}

DECLOPS_EXPORT const Symbol TYPED(expression_evaluate) = {(void (*)(void))(Expression)evaluate, ""};
