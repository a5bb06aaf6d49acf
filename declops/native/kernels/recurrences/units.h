// Writing a cell's equations for one vector of its units at a time.
#ifndef DECLOPS_RECURRENT_UNITS_H
#define DECLOPS_RECURRENT_UNITS_H

#include <declops/kernel.h>
#include <declops/vector_math.h>

// In the body of this loop, AT reads the present units of a row and PUT writes them.
#define FOR_EACH_UNIT(count) for (i64 j = 0, left = (count); left > 0; j += LANES, left -= LANES)
#define AT(row) load_upto((row) + j, left, 0)
#define PUT(row, value) store_upto((row) + j, left, value)

#endif
