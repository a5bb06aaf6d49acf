// Moving runs of elements of any width between a strided array and a buffer. T must be u8.
#ifndef DECLOPS_RUNS_H
#define DECLOPS_RUNS_H

#include <declops/kernel.h>

// Runs of `length` elements, `stride` bytes apart, that start `pitch` bytes apart.
typedef struct {
    char *at;
    i64 rows, pitch, length, stride;
} Patch;

#define BY_ITEMSIZE(itemsize, action)                                                            \
    switch (itemsize) {                                                                          \
    case 1: action(u8); break;                                                                   \
    case 2: action(u16); break;                                                                  \
    case 4: action(u32); break;                                                                  \
    default: action(u64);                                                                        \
    }

#define EACH_RUN(patch, buffer, itemsize)                                                        \
    for (; patch.rows--; patch.at += patch.pitch, buffer += patch.length * (itemsize))

// Fills the buffer from runs of stride 0. It writes whole vectors, and so past the end.
static void spread(Patch patch, char *buffer, i64 itemsize) {
#define SPREAD(Item)                                                                             \
    EACH_RUN(patch, buffer, sizeof(Item)) {                                                      \
        typedef Item Items __attribute__((vector_size(VECTOR_BYTES)));                           \
        Vec copies = (Vec)((Items){0} + *(const Item *)patch.at);                                \
        char *to = buffer;                                                                       \
        do store((T *)to, copies);                                                               \
        while ((to += VECTOR_BYTES) < buffer + patch.length * sizeof(Item));                     \
    }
    BY_ITEMSIZE(itemsize, SPREAD)
}

static void repeat(char *buffer, char *element, i64 count, i64 itemsize) {
    spread((Patch){element, .rows = 1, .length = count}, buffer, itemsize);
}

// Copies runs of adjacent bytes by pieces that are no longer than a run. The last may overlap.
INLINE void move_pieces(Patch patch, char *buffer, i64 itemsize, bool gather, const i64 piece) {
    const i64 last = patch.length * itemsize - piece;
    EACH_RUN(patch, buffer, itemsize) {
        char *to = gather ? buffer : patch.at, *from = gather ? patch.at : buffer;
        memcpy(to, from, piece);
        if (piece == VECTOR_BYTES)
            for (i64 k = piece; k < last; k += piece) store((T *)to + k, load((T *)from + k));
        memcpy(to + last, from + last, piece);
    }
}

#define LANE_MIRRORED(i, size) ((VECTOR_BYTES - (size) - (i) / (size) * (size)) + (i) % (size))

// Fills the buffer from runs that go backwards, and are at least a vector long.
static void gather_backwards(Patch patch, char *buffer, i64 itemsize) {
    const i64 last = patch.length * itemsize - VECTOR_BYTES;
#define MIRROR(Item)                                                                             \
    EACH_RUN(patch, buffer, sizeof(Item))                                                        \
    for (i64 k = 0; k < last + VECTOR_BYTES; k += VECTOR_BYTES) {                                \
        Vec v = load((T *)patch.at + sizeof(Item) - VECTOR_BYTES - min(k, last));                \
        v = __builtin_shufflevector(v, v, EACH_LANE(LANE_MIRRORED, (int)sizeof(Item)));          \
        store((T *)buffer + min(k, last), v);                                                    \
    }
    BY_ITEMSIZE(itemsize, MIRROR)
}

// Gathers adjacent pixels of a few bytes that go backwards, as in a mirrored image, and gives what
// is left. Each is moved with some of its neighbour, which the next one overwrites.
INLINE Patch gather_pixels(Patch patch, char **buffer, const i64 piece) {
    const i64 bytes = -patch.pitch;
    char *to = *buffer;
    memcpy(to, patch.at, bytes);
    _Pragma("GCC unroll 4")
    for (i64 k = 1; k < patch.rows - 1; k++) memcpy(to + k * bytes, patch.at - k * bytes, piece);
    *buffer += (patch.rows - 1) * bytes;
    patch.at -= (patch.rows - 1) * bytes, patch.rows = 1;
    return patch;
}

INLINE void move_patch(Patch patch, char *buffer, i64 itemsize, bool gather) {
    const i64 bytes = patch.length * itemsize;
    if (patch.stride == itemsize) {
        if (gather && patch.pitch == -bytes && bytes > 1 && bytes <= 16)
            patch = bytes <= 4   ? gather_pixels(patch, &buffer, 4)
                    : bytes <= 8 ? gather_pixels(patch, &buffer, 8)
                                 : gather_pixels(patch, &buffer, 16);
        // A `return` would take the call out of the unrolled loop, and `piece` be no constant.
        u64 longest = min(bytes, VECTOR_BYTES);
        UNROLL for (int piece = VECTOR_BYTES; piece > 0; piece /= 2)
            if (longest / piece == 1) move_pieces(patch, buffer, itemsize, gather, piece);
    } else if (gather && patch.stride == 0) {
        spread(patch, buffer, itemsize);
    } else if (gather && patch.stride == -itemsize && bytes >= VECTOR_BYTES) {
        gather_backwards(patch, buffer, itemsize);
    } else {
#define MOVE_ITEMS(Item)                                                                         \
    EACH_RUN(patch, buffer, sizeof(Item))                                                        \
    for (i64 k = 0; k < patch.length; k++) {                                                     \
        Item *item = (Item *)(patch.at + k * patch.stride);                                      \
        if (gather) ((Item *)buffer)[k] = *item;                                                 \
        else *item = ((Item *)buffer)[k];                                                        \
    }
        BY_ITEMSIZE(itemsize, MOVE_ITEMS)
    }
}

#endif
