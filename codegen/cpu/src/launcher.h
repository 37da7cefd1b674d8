/* An entry runs the units of work `first` to `end`, and gives 1 after a fault, whose record starts its frame. */
typedef int32_t kern_code(uint64_t* words, uint64_t* frame, uint64_t first, uint64_t end);

/* An array that an entry only adds to: the words with its address and bytes, and what adds a worker's copy to it. */
typedef struct {
    int address, bytes;
    void (*add)(void* array, const void* copy, uint64_t bytes);
} kern_sum;

/* A zero leaves its item alone, which may lie between a strided array's own. */
#define KERN_ADD(name, T) \
    KERN_HELPER void name(void* array, const void* copy, uint64_t bytes) { \
        for (uint64_t i = 0; i < bytes / sizeof(T); i++) \
            if (((const T*)copy)[i] != 0) ((T*)array)[i] += ((const T*)copy)[i]; \
    }
KERN_ADD(kern_add_f32, float)
KERN_ADD(kern_add_f64, double)
KERN_ADD(kern_add_u32, uint32_t)
KERN_ADD(kern_add_u64, uint64_t)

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
    /* How many words a launch has, and how many threads each of its count stands for. */
    uint64_t words, threads;
    /* It ends with one that has no `add`. */
    const kern_sum* sums;
} kern_entry;

typedef struct {
    const kern_entry* entry;
    /* Each worker's room has its frame, then its words, and then its copies of the sums. */
    char* rooms;
    uint64_t room_bytes, units, workers, started, next;
    /* The frame of the first worker that faulted. */
    uint64_t* failed;
} kern_job;

static uint64_t* kern_words(const kern_job* job, uint64_t worker) {
    return (uint64_t*)(void*)(job->rooms + worker * job->room_bytes + job->entry->frame_bytes);
}

static uint64_t kern_aligned(uint64_t bytes) { return (bytes + KERN_FRAME_ALIGN - 1) / KERN_FRAME_ALIGN * KERN_FRAME_ALIGN; }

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
static void kern_work(void* argument) {
    kern_job* job = (kern_job*)argument;
    const kern_entry* entry = job->entry;
    const uint64_t number = __atomic_fetch_add(&job->started, 1, __ATOMIC_RELAXED);
    uint64_t *words = kern_words(job, number), *frame = words - entry->frame_bytes / 8;
    const uint64_t least = entry->polls ? 1 : KERN_LEAST_BITE / entry->cost, most = KERN_GREATEST_BITE / entry->cost;
    const uint64_t mode = kern_float_mode(KERN_PLAIN_FLOATS);
    for (;;) {
        uint64_t first = __atomic_load_n(&job->next, __ATOMIC_RELAXED);
        if (first >= job->units || __atomic_load_n(&words[KERN_STOP], __ATOMIC_RELAXED)) break;
        uint64_t bite = (job->units - first) / (job->workers * KERN_BITES_PER_SHARE);
        if (bite < least) bite = least;
        if (bite > most) bite = most;
        if (bite < 1) bite = 1;
        first = __atomic_fetch_add(&job->next, bite, __ATOMIC_RELAXED);
        if (first >= job->units) break;
        if (entry->code(words, frame, first, job->units - first < bite ? job->units : first + bite)) {
            uint64_t* none = NULL;
            __atomic_compare_exchange_n(&job->failed, &none, frame, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
            for (uint64_t i = 0; i < job->workers; i++) __atomic_store_n(&kern_words(job, i)[KERN_STOP], 1, __ATOMIC_RELAXED);
        }
    }
    kern_float_mode(mode);
}

/* The bytes of a worker's copies of the sums, or 0 if those would not pay. */
static uint64_t kern_copy_bytes(const kern_entry* entry, const uint64_t* words, uint64_t count, uint64_t workers) {
    uint64_t bytes = 0;
    for (const kern_sum* sum = entry->sums; sum->add; sum++) bytes += kern_aligned(words[sum->bytes]);
    if (workers == 1 || bytes > KERN_MOST_COPY_BYTES / (workers - 1)) return 0;
    return bytes * (workers - 1) / 4 / KERN_ITEMS_PER_THREAD / entry->threads <= count ? bytes : 0;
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

    const uint64_t words_bytes = kern_aligned(8 * entry->words), copy_bytes = kern_copy_bytes(entry, words, (uint64_t)count, workers);
    const uint64_t room_bytes = entry->frame_bytes + words_bytes + copy_bytes;
    /* The first worker adds to the arrays themselves, so its copies are never touched. */
    const size_t bytes = workers * room_bytes + KERN_FRAME_ALIGN;
    char* all = (char*)calloc(1, bytes);
    if (!all) return kern_fail(2, "there is no memory for the %zu bytes that the workers need", bytes);
    kern_job job = {entry, all + KERN_FRAME_ALIGN - (uintptr_t)all % KERN_FRAME_ALIGN, room_bytes, units, workers, 0, 0, NULL};
    words[KERN_PRINT] = (uintptr_t)kern_print;
    words[KERN_PRINT_CONTEXT] = (uintptr_t)entry;
    static const bool never = false;
    words[KERN_CANCEL] = (uintptr_t)&never;
    words[KERN_ALONE] = workers == 1 || copy_bytes;
    for (uint64_t i = 0; i < workers; i++) {
        uint64_t *own = (uint64_t*)memcpy(kern_words(&job, i), words, 8 * entry->words), copy = (uintptr_t)own + words_bytes;
        for (const kern_sum* sum = entry->sums; i && copy_bytes && sum->add; copy += kern_aligned(words[sum++->bytes]))
            own[sum->address] = copy;
    }

    /* The caller is a worker too, unless its stack may be too small. */
    const bool here = entry->stack_bytes <= KERN_CALLERS_STACK;
    if (here && workers == 1) {
        kern_work(&job);
    } else if (entry->stack_bytes > KERN_POOL_STACK - KERN_CALLERS_STACK || !kern_share(kern_work, &job, workers - here, here)) {
        free(all);
        return kern_fail(2, "cannot start a thread with the %zu bytes of stack that it needs", (size_t)entry->stack_bytes);
    }
    for (uint64_t i = 1; copy_bytes && i < job.started; i++) {
        const uint64_t mode = kern_float_mode(KERN_PLAIN_FLOATS);
        for (const kern_sum* sum = entry->sums; sum->add; sum++)
            sum->add((void*)(uintptr_t)words[sum->address], (void*)(uintptr_t)kern_words(&job, i)[sum->address], words[sum->bytes]);
        kern_float_mode(mode);
    }

    const uint64_t* record = job.failed;
    int code = !record ? 0
                       : entry->fault((uint32_t)record[KERN_RECORD_SITE], record + KERN_RECORD_ARGUMENTS,
                                      (const int64_t*)record + KERN_RECORD_THREAD);
    free(all);
    return code;
}
