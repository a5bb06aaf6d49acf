// Where an index or a slice begins, if its position is known only when the plan runs.
// Types: i64
#include <declops/kernel.h>

// The axis has `length` elements, `stride` bytes apart. A slice has a `stop`, and was planned to
// have `size` elements. `earlier` is the shift along other axes, if any.
ARGUMENTS(Window, const i64 *start; const i64 *stop; i64 size; i64 length; i64 stride;
          const i64 *earlier; i64 *shift; Fault *fault);

INLINE i64 from_the_front(i64 position, i64 length) {
    return position < 0 ? position + length : position;
}

INLINE i64 clipped(i64 position, i64 length) {
    return min(max(from_the_front(position, length), 0), length);
}

KERNEL(locate_window, Window) {
    i64 length = args->length;
    i64 start = args->stop ? clipped(*args->start, length) : from_the_front(*args->start, length);
    bool fits = args->stop ? clipped(*args->stop, length) - start == args->size
                           : 0 <= start && start < length;
    if (fits) *args->shift = (args->earlier ? *args->earlier : 0) + start * args->stride;
    else declops_report(args->fault, *args->start, args->stop ? *args->stop : 0);
}
