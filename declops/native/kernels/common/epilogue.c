// The part of the epilogue that is too long to inline.
// Types: floats i32 u32 u64
#include "epilogue.h"

void apply_formula(const Activation *activation, T *sums, i64 count) {
    Vec numbers[MAX_OPERANDS];
    FormulaArray arrays[1 + MAX_OPERANDS];
    for (i64 k = 0; k < activation->count; k++) {
        numbers[k] = splat((T)activation->numbers[k]);
        arrays[2 + k] = (FormulaArray){(char *)&numbers[k], .step = 0};
    }
    i64 whole = count / LANES * LANES;
    arrays[0] = arrays[1] = (FormulaArray){(char *)sums, .step = 1};
    if (whole) activation->formula(1, whole, arrays, false);
    if (whole == count) return;
    Vec tail = load_upto(sums + whole, count - whole, 0);
    arrays[0].at = arrays[1].at = (char *)&tail;
    activation->formula(1, LANES, arrays, false);
    store_upto(sums + whole, count - whole, tail);
}
