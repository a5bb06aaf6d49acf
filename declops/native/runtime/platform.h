// What the runtime needs of the operating system. posix.c and windows.c provide it.
#ifndef DECLOPS_PLATFORM_H
#define DECLOPS_PLATFORM_H

#include <stdbool.h>
#include <stdint.h>

#ifdef _WIN32  // an SRWLOCK and a CONDITION_VARIABLE, without all the names of windows.h
typedef struct { void *state; } Lock;
typedef struct { void *state; } Condition;
#define NEW_LOCK {0}
#define NEW_CONDITION {0}
#else
#include <pthread.h>
typedef pthread_mutex_t Lock;
typedef pthread_cond_t Condition;
#define NEW_LOCK PTHREAD_MUTEX_INITIALIZER
#define NEW_CONDITION PTHREAD_COND_INITIALIZER
#endif

void acquire(Lock *lock);
void release(Lock *lock);
// Releases the lock until it is notified, and may return sooner.
void await(Condition *condition, Lock *lock);
void notify(Condition *condition);

// Starts a detached thread of the runtime's own.
bool start_thread(void *(*run)(void *), void *argument);
// The default ranges from 128 KiB to gigabytes. The built-in kernels need under 32 KiB beside the
// thread buffer, and the rest is for users' kernels.
#define STACK_BYTES (2 << 20)

// Any of the handlers may be null.
void around_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void));

// Memory that this thread keeps until it ends, or null. Every call asks for the same whole lines.
void *thread_memory(int64_t bytes);
#define CACHE_LINE 64

// Fresh pages, or null.
void *map_pages(int64_t bytes, bool prefers_huge);
void unmap_pages(void *pages, int64_t bytes);

// By a clock that never goes back.
int64_t nanoseconds(void);
// For less than a second.
void sleep_for(int64_t nanoseconds);
void yield_core(void);

// Or 0.
int64_t reported_l2_bytes(void);

#endif
