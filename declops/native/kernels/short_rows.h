// Turning rows of a few vectors, to get one row to a lane and no work across lanes.
#ifndef DECLOPS_SHORT_ROWS_H
#define DECLOPS_SHORT_ROWS_H

#include <declops/vector.h>

// Rows are worth turning if they are shorter than this.
#define SHORT_ROW (4 * LANES)

// Lane r of columns[j] is element j of row r. Spare lanes repeat the last row.
INLINE void rows_to_lanes(Vec *columns, const T *from, i64 rows, i64 length) {
    for (i64 j = 0; j < length; j += LANES) {
        UNROLL for (int r = 0; r < LANES; r++)
            columns[j + r] = load_upto(from + min(r, rows - 1) * length + j, length - j, 0);
        transpose_square(columns + j);
    }
}

INLINE void lanes_to_rows(T *to, Vec *columns, i64 rows, i64 length) {
    for (i64 j = 0; j < length; j += LANES) {
        transpose_square(columns + j);
        for (i64 r = 0; r < rows; r++) store_upto(to + r * length + j, length - j, columns[j + r]);
    }
}

#endif
