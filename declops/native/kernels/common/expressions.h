// Arithmetic that follows on in a chain is one instruction of fused.c: an expression. Its terms act
// in turn on an accumulator of many vectors, which stays in registers.
#ifndef DECLOPS_EXPRESSIONS_H
#define DECLOPS_EXPRESSIONS_H

#include <declops/formula.h>

// Enough to hide the choice of an action, with registers to spare.
#define EXPRESSION_VECTORS 12

// `operand` and `factor` are slots. Only the two actions on a product have a factor.
typedef struct {
    i64 action, operand, factor;
} Term;

// As a FormulaRows, for one row. `values` has each slot's, and `streams` says where to `stream`.
// Here a value's `pitch` is 1, or 0 if every block of the row has it in the same place.
// If `head` is not negative, blocks may overlap, and the second starts there. The count may then be
// any that fills a block.
typedef void (*Expression)(i64 count, i64 head, const Term *terms, const Term *end,
                           const FormulaArray *values, const bool *streams);

#endif
