// Convolutions of each channel by itself. Lanes hold channels, so the data is channels-last; of
// planar data, a thread turns a few planes at a time in its scratch.
#ifndef DECLOPS_CONVOLUTION_DEPTHWISE_H
#define DECLOPS_CONVOLUTION_DEPTHWISE_H

#include "../windows.h"
#include "streams.h"

#define VECTORS 2
#define PLANES (VECTORS * LANES)

#define EACH_VECTOR UNROLL for (int v = 0, j = 0; v < vectors; v++, j += LANES)

// to[column][row] = from[row][column], going through the longer of the two in order.
static inline void turn(T *to, i64 to_pitch, const T *from, i64 from_pitch, i64 rows, i64 columns) {
    if (rows < LANES || columns < LANES) {
        for (i64 row = 0; row < rows; row++)
            for (i64 column = 0; column < columns; column++)
                to[column * to_pitch + row] = from[row * from_pitch + column];
        return;
    }
    bool is_wide = columns > rows;
    for (i64 across = 0; across < min(rows, columns); across += LANES)
        for (i64 along = 0; along < max(rows, columns); along += LANES) {
            // The last square of an edge steps back to overlap its neighbour.
            i64 row = min(is_wide ? across : along, rows - LANES);
            i64 column = min(is_wide ? along : across, columns - LANES);
            Vec square[LANES];
            UNROLL for (int k = 0; k < LANES; k++)
                square[k] = load(from + (row + k) * from_pitch + column);
            transpose_square(square);
            UNROLL for (int k = 0; k < LANES; k++)
                store(to + (column + k) * to_pitch + row, square[k]);
        }
}

#endif
