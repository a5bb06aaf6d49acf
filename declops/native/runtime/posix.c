// platform.h for Linux and macOS.
#define _GNU_SOURCE
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>
#ifdef __APPLE__
#include <sys/sysctl.h>
#endif

#include "platform.h"

void acquire(Lock *lock) { pthread_mutex_lock(lock); }
void release(Lock *lock) { pthread_mutex_unlock(lock); }
void await(Condition *condition, Lock *lock) { pthread_cond_wait(condition, lock); }
void notify(Condition *condition) { pthread_cond_signal(condition); }

// The runtime's threads must not take after whichever thread first needs them.
#ifdef __linux__
static cpu_set_t cpus_at_import;

__attribute__((constructor)) static void note_cpus(void) {
    sched_getaffinity(0, sizeof cpus_at_import, &cpus_at_import);
}

// If those CPUs have been taken away since, this fails and the thread keeps its creator's.
static void unpin(pthread_t thread) {
    pthread_setaffinity_np(thread, sizeof cpus_at_import, &cpus_at_import);
}
#else
static void unpin(pthread_t thread) { (void)thread; }
#endif

// Signals are for the program's own threads, except those about this very thread: a crash handler
// and a profiler must see them.
static sigset_t blocked_signals(void) {
    static const int open[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGABRT, SIGPROF};
    sigset_t blocked;
    sigfillset(&blocked);
    for (size_t k = 0; k < sizeof open / sizeof *open; k++) sigdelset(&blocked, open[k]);
    return blocked;
}

bool start_thread(void *(*run)(void *), void *argument) {
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes)) return false;
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    sigset_t blocked = blocked_signals(), previous;
    pthread_sigmask(SIG_SETMASK, &blocked, &previous);
    pthread_t thread;
    bool started = !pthread_create(&thread, &attributes, run, argument);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    pthread_attr_destroy(&attributes);
    if (started) unpin(thread), pthread_detach(thread);
    return started;
}

void around_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void)) {
    pthread_atfork(before, in_parent, in_child);
}

static pthread_key_t memory_key;

__attribute__((constructor)) static void create_memory_key(void) {
    pthread_key_create(&memory_key, free);
}

void *thread_memory(int64_t bytes) {
    void *memory = pthread_getspecific(memory_key);
    if (memory) return memory;
    if (posix_memalign(&memory, CACHE_LINE, bytes)) return NULL;
    if (!pthread_setspecific(memory_key, memory)) return memory;
    free(memory);
    return NULL;
}

void *map_pages(int64_t bytes, bool prefers_huge __attribute__((unused))) {
    void *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) return NULL;
#ifdef MADV_HUGEPAGE
    if (prefers_huge) madvise(pages, bytes, MADV_HUGEPAGE);
#endif
    return pages;
}

void unmap_pages(void *pages, int64_t bytes) { munmap(pages, bytes); }

int64_t nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

void sleep_for(int64_t duration) { nanosleep(&(struct timespec){.tv_nsec = duration}, NULL); }
void yield_core(void) { sched_yield(); }

int64_t reported_l2_bytes(void) {
    int64_t bytes = 0;
#if defined(__APPLE__)
    sysctlbyname("hw.l2cachesize", &bytes, &(size_t){sizeof bytes}, NULL, 0);
#elif defined(_SC_LEVEL2_CACHE_SIZE)
    bytes = sysconf(_SC_LEVEL2_CACHE_SIZE);
#endif
    return bytes;
}
