// The kernel of firas_sparse. Narrower types are widened by the planner.
// Types: f64 i64 u64
#include <declops/kernel.h>

// `ids` is ascending, and `columns` says where the sum of each goes.
ARGUMENTS(Sparse, const T *x; T *y; i64 rows; i64 pairs; i64 width; const i64 *ids;
          const i64 *columns; i64 id_count; Fault *fault);

// The column of an id that is not negative, or -1.
INLINE i64 column_of(const Sparse *args, T id) {
    if (!(IS_FLOAT ? id < 0x1p63 : (i64)id >= 0) || (T)(i64)id != id) return -1;
    i64 low = 0, high = args->id_count - 1;
    while (low < high) {
        i64 middle = (low + high) / 2;
        if (args->ids[middle] < (i64)id) low = middle + 1;
        else high = middle;
    }
    return args->ids[low] == (i64)id ? args->columns[low] : -1;
}

static void sum_rows(const Sparse *args, i64 begin, i64 end) {
    for (i64 row = begin; row < end; row++) {
        T *sums = memset(args->y + row * args->width, 0, args->width * sizeof(T));
        for (i64 at = 2 * row * args->pairs; at < 2 * (row + 1) * args->pairs; at += 2) {
            T id = args->x[at];
            if (IS_SIGNED && (f64)id < 0) break;
            i64 column = column_of(args, id), bits;
            if (column < 0) {
                memcpy(&bits, &id, sizeof bits);
                declops_report(args->fault, at, bits);
                return;
            }
            sums[column] += args->x[at + 1];
        }
    }
}

// Reports the first unknown id, with its bits as the value.
KERNEL(sum_by_id, Sparse) {
    PARALLEL_FOR(args->rows, grain_for(16 * args->pairs + args->width), sum_rows, args);
}
