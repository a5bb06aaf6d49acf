// Starting the runtime's threads, which must not take after whichever thread first needs them.
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <signal.h>

#include "internal.h"

// The default ranges from 128 KiB to gigabytes. The built-in kernels need under 32 KiB beside the
// thread buffer, and the rest is for users' kernels.
#define STACK_BYTES (2 << 20)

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
