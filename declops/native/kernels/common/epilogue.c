// The part of the epilogue that all tiles share.
// Types: floats u32 u64
#include "epilogue.h"

void apply_formula(const Activation *activation, Vec *sums, i64 count) {
    Vec numbers[MAX_OPERANDS];
    FormulaArray arrays[1 + MAX_OPERANDS];
    arrays[0] = arrays[1] = (FormulaArray){(char *)sums, .step = 1};
    for (i64 k = 0; k < activation->count; k++) {
        numbers[k] = splat((T)activation->numbers[k]);
        arrays[2 + k] = (FormulaArray){(char *)&numbers[k], .step = 0};
    }
    activation->formula(1, count * LANES, arrays, false);
}
