// Arithmetic that follows on in a chain is one instruction of fused.c: an expression. Its terms act
// in turn on an accumulator of many vectors, which stays in registers.
#ifndef DECLOPS_EXPRESSIONS_H
#define DECLOPS_EXPRESSIONS_H

#include <declops/formula.h>

// `operand` and `factor` are slots. Only the two actions on a product have a factor.
typedef struct {
    i64 action, operand, factor;
} Term;

// As a FormulaRows, for one row. `values` has each slot's, and `streams` says where to `stream`.
// Here a value's `pitch` is 1, or 0 if every block of the row has it in the same place.
typedef void (*Expression)(i64 count, const Term *terms, const Term *end,
                           const FormulaArray *values, const bool *streams);

#endif
