// A sum of squares that leaves the safe range is taken again, of elements that are multiplied by
// RESCALING or by its inverse. That is exact, and brings any finite elements into the range.
#ifndef DECLOPS_RESCALING_H
#define DECLOPS_RESCALING_H

#include <declops/element.h>

#define RESCALING_EXPONENT BY_PRECISION(88, 600)
#define RESCALING BY_PRECISION(0x1p88f, 0x1p600)
// The squares that underflow add nothing to a sum of at least this.
#define SAFE_SQUARES BY_PRECISION(0x1p-80f, 0x1p-900)

#endif
