// Random permutations and random offsets.
// Types: i64
#include <declops/kernel.h>
#include <declops/philox.h>

#define CHUNK 128

// Uniform on [0, bound), with a bias of at most bound / 2^64.
INLINE i64 below(i64 bound, u64 bits) { return (unsigned __int128)bits * (u64)bound >> 64; }

ARGUMENTS(Permutation, T *y; i64 count; const u64 *key);

// Fisher and Yates's shuffle, inside out: each new number takes a random place.
KERNEL(permutation, Permutation) {
    T *y = args->y;
    for (i64 start = 0; start < args->count; start += CHUNK) {
        i64 count = min(CHUNK, args->count - start);
        u64 places[CHUNK];
        philox_fill(places, count * sizeof(u64), args->key,
                    start * sizeof(u64) / PHILOX_BLOCK_BYTES);
        for (i64 k = 0; k < count; k++) {
            places[k] = below(start + k + 1, places[k]);
            __builtin_prefetch(y + places[k], 1);
        }
        for (i64 k = 0; k < count; k++) {
            y[start + k] = y[places[k]];
            y[places[k]] = start + k;
        }
    }
}

// Copies a block of `shape` from x, at an offset of 0 to slack[axis] along each axis. Strides are
// in bytes. The first `run_rank` axes number the runs of adjacent bytes that the others make.
ARGUMENTS(Crop, const void *x; void *y; const u64 *key; i64 rank; const i64 *shape;
          const i64 *strides; const i64 *slack; i64 run_rank; i64 runs; i64 run_bytes);

static void copy_runs(const Crop *args, i64 begin, i64 end) {
    for (i64 run = begin; run < end; run++) {
        const char *from = args->x;
        for (i64 axis = args->run_rank - 1, rest = run; axis >= 0; rest /= args->shape[axis--])
            from += rest % args->shape[axis] * args->strides[axis];
        memcpy((char *)args->y + run * args->run_bytes, from, args->run_bytes);
    }
}

KERNEL(crop, Crop) {
    u64 bits[MAX_RANK];
    philox_fill(bits, args->rank * sizeof(u64), args->key, 0);
    Crop moved = *args;
    for (i64 axis = 0; axis < args->rank; axis++) {
        i64 offset = below(args->slack[axis] + 1, bits[axis]);
        moved.x = (const char *)moved.x + offset * args->strides[axis];
    }
    PARALLEL_FOR(args->runs, grain_for(16 + args->run_bytes / 4), copy_runs, &moved);
}
