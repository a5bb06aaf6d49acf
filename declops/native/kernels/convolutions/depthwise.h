// Convolutions of each channel by itself. Lanes hold channels, so the data is channels-last; of
// planar data, a thread transposes a few planes at a time in its scratch.
#ifndef DECLOPS_CONVOLUTION_DEPTHWISE_H
#define DECLOPS_CONVOLUTION_DEPTHWISE_H

#include "../common/transposing.h"
#include "windows.h"
#include "streams.h"

#define VECTORS 2
#define PLANES (VECTORS * LANES)
#define TAPS 3  // of one row, which share the loads of its pixels

#define EACH_VECTOR UNROLL for (int v = 0, j = 0; v < vectors; v++, j += LANES)

#endif
