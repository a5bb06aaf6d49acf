// platform.h for Windows.
#include <malloc.h>
#include <stdlib.h>
#include <windows.h>

#include "platform.h"

void acquire(Lock *lock) { AcquireSRWLockExclusive((SRWLOCK *)lock); }
void release(Lock *lock) { ReleaseSRWLockExclusive((SRWLOCK *)lock); }
void await(Condition *condition, Lock *lock) {
    SleepConditionVariableSRW((CONDITION_VARIABLE *)condition, (SRWLOCK *)lock, INFINITE, 0);
}
void notify(Condition *condition) { WakeConditionVariable((CONDITION_VARIABLE *)condition); }

// The two kinds of thread function differ only in their result, which nobody reads.
bool start_thread(void *(*run)(void *), void *argument) {
    HANDLE thread = CreateThread(NULL, STACK_BYTES, (LPTHREAD_START_ROUTINE)(void (*)(void))run,
                                 argument, STACK_SIZE_PARAM_IS_A_RESERVATION, NULL);
    return thread && CloseHandle(thread);
}

void around_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void)) {
    (void)before, (void)in_parent, (void)in_child;  // nothing forks
}

static DWORD memory_key;

__attribute__((constructor)) static void create_memory_key(void) {
    memory_key = FlsAlloc(_aligned_free);
}

void *thread_memory(int64_t bytes) {
    void *memory = FlsGetValue(memory_key);
    if (memory) return memory;
    memory = _aligned_malloc(bytes, CACHE_LINE);
    if (memory && FlsSetValue(memory_key, memory)) return memory;
    _aligned_free(memory);
    return NULL;
}

// Large pages need a privilege that users seldom have.
void *map_pages(int64_t bytes, bool prefers_huge __attribute__((unused))) {
    return VirtualAlloc(NULL, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
}

void unmap_pages(void *pages, int64_t bytes __attribute__((unused))) {
    VirtualFree(pages, 0, MEM_RELEASE);
}

int64_t nanoseconds(void) {
    LARGE_INTEGER ticks, frequency;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&frequency);
    lldiv_t seconds = lldiv(ticks.QuadPart, frequency.QuadPart);
    return seconds.quot * 1000000000 + seconds.rem * 1000000000 / frequency.QuadPart;
}

void sleep_for(int64_t duration) { Sleep(duration / 1000000 + 1); }
void yield_core(void) { SwitchToThread(); }

int64_t reported_l2_bytes(void) {
    DWORD size = 0;
    GetLogicalProcessorInformation(NULL, &size);
    SYSTEM_LOGICAL_PROCESSOR_INFORMATION *parts = malloc(size);
    int64_t bytes = 0;
    if (parts && GetLogicalProcessorInformation(parts, &size))
        for (size_t k = 0; k < size / sizeof *parts && !bytes; k++)
            if (parts[k].Relationship == RelationCache && parts[k].Cache.Level == 2)
                bytes = parts[k].Cache.Size;
    free(parts);
    return bytes;
}
