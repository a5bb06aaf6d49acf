// The processor: which builds of the kernels it can run, its cache, and its floating-point mode.
#include <string.h>

#include "internal.h"

#if defined(__x86_64__)
#include <cpuid.h>

// The registers that the system must save: those up to AVX's, and with them AVX-512's.
enum { AVX_STATE = 0x06, AVX512_STATE = 0xe6 };

static bool has_all(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

// The `extensions` are bits of CPUID's leaf 7.
static bool has_avx(unsigned state, unsigned extensions) {
    unsigned a, b, c, d;
    if (!__get_cpuid(1, &a, &b, &c, &d) || !has_all(c, bit_OSXSAVE | bit_FMA | bit_F16C))
        return false;
    __asm__ volatile("xgetbv" : "=a"(a), "=d"(d) : "c"(0));
    return has_all(a, state) && __get_cpuid_count(7, 0, &a, &b, &c, &d) && has_all(b, extensions);
}

// The dot products of four bytes, on whole registers of AVX-512 or on those of AVX.
enum { AVX512_VNNI = 1 << 11, AVX_VNNI = 1 << 4 };

static bool has_vnni(bool is_wide) {
    unsigned a, b, c, d;
    if (!__get_cpuid_count(7, 0, &a, &b, &c, &d)) return false;
    if (is_wide) return c & AVX512_VNNI;
    return a >= 1 && __get_cpuid_count(7, 1, &a, &b, &c, &d) && a & AVX_VNNI;
}
#endif

int declops_cpu_supports(const char *isa) {
#if defined(__x86_64__)
    const unsigned avx512 = bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL;
    if (!strcmp(isa, "avx2")) return has_avx(AVX_STATE, bit_AVX2);
    if (!strcmp(isa, "avx512")) return has_avx(AVX512_STATE, bit_AVX2 | avx512);
    if (!strcmp(isa, "avx2+vnni")) return has_vnni(false);
    if (!strcmp(isa, "avx512+vnni")) return has_vnni(true);
#elif defined(__aarch64__)
    if (!strcmp(isa, "neon")) return true;
#endif
    return !strcmp(isa, "baseline");
}

// Kernels are tuned within these bounds. Some systems report 0, or a cache that many cores share.
#define MIN_L2_BYTES (512 << 10)
#define MAX_L2_BYTES (2 << 20)

static int64_t l2_bytes = MIN_L2_BYTES;

__attribute__((constructor)) static void ask_cache_size(void) {
    int64_t reported = reported_l2_bytes();
    if (reported > MIN_L2_BYTES) l2_bytes = reported < MAX_L2_BYTES ? reported : MAX_L2_BYTES;
}

int64_t declops_l2_bytes(void) { return l2_bytes; }

#if defined(__x86_64__)
#define DEFAULT_MODE 0x1f80
#define STATUS_FLAGS 0x3f
static uint64_t get_mode(void) { return __builtin_ia32_stmxcsr(); }
static void set_mode(uint64_t mode) { __builtin_ia32_ldmxcsr(mode); }
#elif defined(__aarch64__)
#define DEFAULT_MODE 0
#define STATUS_FLAGS 0
static uint64_t get_mode(void) {
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}
static void set_mode(uint64_t mode) { __asm__ volatile("msr fpcr, %0" : : "r"(mode)); }
#else  // standard C has no flush-to-zero mode to undo
#define DEFAULT_MODE 0
#define STATUS_FLAGS 0
static uint64_t get_mode(void) { return DEFAULT_MODE; }
static void set_mode(uint64_t mode) { (void)mode; }
#endif

// Even reading the mode is slow, so 0 stands for the default, which needs no restoring.
uint64_t declops_default_float_mode(void) {
    uint64_t saved = (get_mode() ^ DEFAULT_MODE) & ~(uint64_t)STATUS_FLAGS;
    if (saved) set_mode(DEFAULT_MODE);
    return saved;
}

void declops_restore_float_mode(uint64_t saved) {
    if (saved) set_mode(saved ^ DEFAULT_MODE);
}
