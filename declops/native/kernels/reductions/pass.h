// One pass of a reduction, which shortens the middle axis of [planes, length, columns].
//
// A plane is read as rows of `width` elements, the last perhaps cut short, and in pieces of
// `piece` elements. Each column of each piece is a group, and gives one element of the result,
// [planes, pieces, width]. The planner chooses the cuts, so no result depends on the threads.
#ifndef DECLOPS_REDUCTIONS_PASS_H
#define DECLOPS_REDUCTIONS_PASS_H

#include <declops/kernel.h>

enum { SUM, PRODUCT, MAXIMUM, MINIMUM, NORM1, SQUARES, NORM2, NORM_MAX, MOMENTS };
enum { AFFINE_SUM = MOMENTS + 1 };  // only within the kernel for floats

// MOMENTS gives several such arrays, `part_stride` apart. `format` is one of stored.h.
ARGUMENTS(Pass, const void *x; void *y; i64 reducer; i64 planes; i64 plane; i64 piece; i64 width;
          f64 divisor; i64 part_stride; i64 format);

// The groups of a tile have their running results in the first cache.
#define TILE_GROUPS 1024
// Short rows make a tile of about this many elements, which a second walk finds in that cache.
#define TILE_ELEMENTS 4096

// Adjacent groups: whole pieces if the width is 1, else some columns of one piece.
typedef struct {
    i64 start, groups, column;
    i64 left;  // the elements from the start to the end of its plane, or with columns of its piece
} Tile;

INLINE i64 group_count(const Pass *pass) {
    return pass->planes * ceil_div(pass->plane, pass->piece) * pass->width;
}

INLINE i64 group_grain(const Pass *pass) {
    i64 grain = grain_for(pass->piece / pass->width / 2);
    if (pass->width == 1) return grain < 8 ? grain : round_up(grain, 16);
    return round_up(grain, min(pass->width, TILE_GROUPS));  // narrow strips read memory slowly
}

INLINE Tile tile_at(const Pass *pass, i64 group, i64 end) {
    i64 pieces = ceil_div(pass->plane, pass->piece), column = group % pass->width;
    i64 plane = group / pass->width / pieces, start = group / pass->width % pieces * pass->piece;
    Tile tile = {plane * pass->plane + start + column, min(end - group, TILE_GROUPS), column,
                 pass->plane - start};
    if (pass->width == 1) {
        i64 rows = ceil_div(TILE_ELEMENTS, pass->piece);
        rows = pass->piece > TILE_ELEMENTS ? 2 : round_up(rows, rows > 8 ? 16 : 8);
        tile.groups = min(tile.groups, rows);
    } else {
        tile.groups = min(tile.groups, pass->width - column);
        tile.left = min(tile.left, pass->piece) - column;
    }
    return tile;
}

// Takes the first piece off a tile of whole pieces, and gives its length.
INLINE i64 take_piece(const Pass *pass, Tile *tile) {
    i64 length = min(pass->piece, tile->left);
    tile->start += length;
    tile->left = tile->left > length ? tile->left - length : pass->plane;
    return length;
}

#endif
