#include <pthread.h>

/* An entry runs the units of work `first` to `end`, and gives 1 after a fault, whose record starts its frame. */
typedef int32_t kern_code(uint64_t* words, uint64_t* frame, uint64_t first, uint64_t end);

typedef struct {
    kern_code* code;
    uint64_t frame_bytes, stack_bytes;
    /* How many of a row's threads make one unit. */
    uint64_t width;
    /* Roughly the instructions in a unit, unless it polls: then it has a loop that nothing bounds. */
    uint64_t cost;
    bool polls;
    int (*fault)(uint32_t site, const uint64_t* arguments, const int64_t* thread);
    void (*print)(uint32_t site, const uint64_t* arguments);
} kern_entry;

typedef struct {
    const kern_entry* entry;
    uint64_t* words;
    uint64_t units, workers, next;
    /* The frame of the first worker that faulted. */
    uint64_t* failed;
} kern_job;

typedef struct {
    kern_job* job;
    uint64_t* frame;
    pthread_t thread;
} kern_worker;

static void kern_print(const kern_entry* entry, uint64_t site, const uint64_t* arguments) {
    entry->print((uint32_t)site, arguments);
}

/* Sets how this thread rounds and whether it flushes subnormals, and gives what was set before. */
static uint64_t kern_float_mode(uint64_t mode) {
#ifdef __x86_64__
    uint32_t before, wanted = (uint32_t)mode;
    __asm__ volatile("stmxcsr %0\n\tldmxcsr %1" : "=m"(before) : "m"(wanted) : "memory");
#define KERN_PLAIN_FLOATS 0x1f80
#else
    uint64_t before;
    __asm__ volatile("mrs %0, fpcr\n\tmsr fpcr, %1" : "=&r"(before) : "r"(mode) : "memory");
#define KERN_PLAIN_FLOATS 0
#endif
    return before;
}

/* Takes units in order, so that a block that waits for an earlier one waits for one that has a worker. */
static void* kern_work(void* argument) {
    kern_worker* worker = (kern_worker*)argument;
    kern_job* job = worker->job;
    const kern_entry* entry = job->entry;
    uint64_t least = entry->polls ? 1 : KERN_LEAST_BITE / entry->cost, most = KERN_GREATEST_BITE / entry->cost;
    for (;;) {
        uint64_t first = __atomic_load_n(&job->next, __ATOMIC_RELAXED);
        if (first >= job->units || __atomic_load_n(&job->words[KERN_STOP], __ATOMIC_RELAXED)) return NULL;
        uint64_t bite = (job->units - first) / (job->workers * KERN_BITES_PER_SHARE);
        if (bite < least) bite = least;
        if (bite > most) bite = most;
        if (bite < 1) bite = 1;
        first = __atomic_fetch_add(&job->next, bite, __ATOMIC_RELAXED);
        if (first >= job->units) return NULL;
        uint64_t end = job->units - first < bite ? job->units : first + bite;
        if (entry->code(job->words, worker->frame, first, end)) {
            uint64_t* none = NULL;
            __atomic_compare_exchange_n(&job->failed, &none, worker->frame, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
            __atomic_store_n(&job->words[KERN_STOP], 1, __ATOMIC_RELAXED);
        }
    }
}

/* Starts a worker's thread, with the usual stack and what the entry needs besides. */
static bool kern_start(kern_worker* worker) {
    pthread_attr_t attributes;
    size_t usual = 0;
    if (pthread_attr_init(&attributes)) return false;
    pthread_attr_getstacksize(&attributes, &usual);
    /* Some systems take only whole pages, and the largest are 64 KiB. */
    const size_t bytes = (usual + worker->job->entry->stack_bytes + 0xffff) & ~(size_t)0xffff;
    const bool started = pthread_attr_setstacksize(&attributes, bytes) == 0 &&
                         pthread_create(&worker->thread, &attributes, kern_work, worker) == 0;
    pthread_attr_destroy(&attributes);
    return started;
}

/* Runs `count` threads in rows of `row`, or as many blocks, each a row of 1. */
KERN_HELPER int kern_run(const kern_entry* entry, uint64_t* words, int64_t count, int64_t row, int wanted) {
    uint64_t units = (uint64_t)(count / row) * (((uint64_t)row + entry->width - 1) / entry->width);
    uint64_t workers = (uint64_t)wanted;
    if (wanted == 0) {
        bool is_small = !entry->polls && units < KERN_SMALL_LAUNCH / entry->cost;
        workers = is_small ? 1 : kern_cores();
    }
    if (workers > KERN_MOST_WORKERS) workers = KERN_MOST_WORKERS;
    if (workers > units) workers = units;

    size_t bytes = workers * (sizeof(kern_worker) + entry->frame_bytes) + KERN_FRAME_ALIGN;
    kern_worker* all = (kern_worker*)calloc(1, bytes);
    if (!all) return kern_fail(2, "there is no memory for the %zu bytes that the workers need", bytes);
    char* frames = (char*)(all + workers);
    frames += KERN_FRAME_ALIGN - (uintptr_t)frames % KERN_FRAME_ALIGN;
    kern_job job = {entry, words, units, workers, 0, NULL};
    words[KERN_PRINT] = (uintptr_t)kern_print;
    words[KERN_PRINT_CONTEXT] = (uintptr_t)entry;
    for (uint64_t i = 0; i < workers; i++) {
        all[i].job = &job;
        all[i].frame = (uint64_t*)(void*)(frames + i * entry->frame_bytes);
    }

    /* The caller is the first worker, unless its stack may be too small. */
    const uint64_t here = entry->stack_bytes <= KERN_CALLERS_STACK;
    /* New threads inherit the mode. If the system refuses one, the others do its part. */
    uint64_t started = here, callers_mode = kern_float_mode(KERN_PLAIN_FLOATS);
    while (started < workers && kern_start(&all[started])) started++;
    if (here) kern_work(&all[0]);
    for (uint64_t i = here; i < started; i++) pthread_join(all[i].thread, NULL);
    kern_float_mode(callers_mode);
    if (!started) {
        free(all);
        return kern_fail(2, "cannot start a thread with the %zu bytes of stack that it needs", (size_t)entry->stack_bytes);
    }

    const uint64_t* record = job.failed;
    int code = !record ? 0
                       : entry->fault((uint32_t)record[KERN_RECORD_SITE], record + KERN_RECORD_ARGUMENTS,
                                      (const int64_t*)record + KERN_RECORD_THREAD);
    free(all);
    return code;
}
