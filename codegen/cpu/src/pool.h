#include <pthread.h>
#include <signal.h>

/* Work that any number of threads may join. */
typedef struct kern_posted {
    void (*work)(void*);
    void* argument;
    /* How many helpers it still wants, how many are inside `work`, and how many have been. */
    uint64_t wanted, inside, done;
    struct kern_posted* next;
#ifdef CPU_COUNT
    /* The cores that its caller may use, unless that is unknown and this is empty. */
    cpu_set_t cores;
#endif
} kern_posted;

/* Threads that stay between launches, since starting one takes longer than many a launch. */
static struct {
    pthread_mutex_t lock;
    pthread_cond_t arrived, left;
    kern_posted* first;
    uint64_t wanted, idle, count;
    bool is_closing;
    pthread_t threads[KERN_MOST_WORKERS];
} kern_pool = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, PTHREAD_COND_INITIALIZER, NULL, 0, 0, 0, false, {0}};

/* Looks for about as long as waking a thread takes, until a count is 0, or else until it is not. */
static void kern_spin(const uint64_t* count, bool until_zero) {
    for (int i = 0; i < 20000 && (__atomic_load_n(count, __ATOMIC_RELAXED) == 0) != until_zero; i++) {}
}

static void* kern_serve(void* unused) {
#ifdef CPU_COUNT
    cpu_set_t cores;
    CPU_ZERO(&cores);
#endif
    pthread_mutex_lock(&kern_pool.lock);
    for (;;) {
        while (!kern_pool.wanted && !kern_pool.is_closing) pthread_cond_wait(&kern_pool.arrived, &kern_pool.lock);
        if (!kern_pool.wanted) break;
        kern_posted* job = kern_pool.first;
        while (!job->wanted) job = job->next;
        job->wanted--, kern_pool.idle--;
        __atomic_fetch_add(&job->inside, 1, __ATOMIC_RELAXED);
        __atomic_fetch_sub(&kern_pool.wanted, 1, __ATOMIC_RELAXED);
        pthread_mutex_unlock(&kern_pool.lock);
#ifdef CPU_COUNT
        if (!CPU_EQUAL(&cores, &job->cores)) cores = job->cores, sched_setaffinity(0, sizeof cores, &cores);
#endif
        job->work(job->argument);
        pthread_mutex_lock(&kern_pool.lock);
        job->done++, kern_pool.idle++;
        __atomic_fetch_sub(&job->inside, 1, __ATOMIC_RELAXED);
        pthread_cond_broadcast(&kern_pool.left);
        pthread_mutex_unlock(&kern_pool.lock);
        kern_spin(&kern_pool.wanted, false);
        pthread_mutex_lock(&kern_pool.lock);
    }
    kern_pool.idle--;
    pthread_mutex_unlock(&kern_pool.lock);
    return unused;
}

/* A forked child has none of its parent's threads. */
static void kern_forget_pool(void) {
    pthread_mutex_init(&kern_pool.lock, NULL);
    pthread_cond_init(&kern_pool.arrived, NULL);
    pthread_cond_init(&kern_pool.left, NULL);
    kern_pool.first = NULL;
    kern_pool.wanted = kern_pool.idle = kern_pool.count = 0;
}

static void kern_watch_forks(void) { pthread_atfork(NULL, NULL, kern_forget_pool); }

/* Ends the threads before their code is unloaded. An exit in mid-launch does not wait for them. */
__attribute__((destructor)) static void kern_close_pool(void) {
    pthread_mutex_lock(&kern_pool.lock);
    const uint64_t count = kern_pool.first ? 0 : kern_pool.count;
    kern_pool.is_closing = true;
    pthread_cond_broadcast(&kern_pool.arrived);
    pthread_mutex_unlock(&kern_pool.lock);
    for (uint64_t i = 0; i < count; i++) pthread_join(kern_pool.threads[i], NULL);
}

/* Starts one more thread, which takes none of the program's signals. The caller holds the lock. */
static bool kern_start(void) {
    pthread_attr_t attributes;
    sigset_t all, before;
    if (kern_pool.is_closing || kern_pool.count == KERN_MOST_WORKERS || pthread_attr_init(&attributes)) return false;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const bool started = pthread_attr_setstacksize(&attributes, KERN_POOL_STACK) == 0 &&
                         pthread_create(&kern_pool.threads[kern_pool.count], &attributes, kern_serve, NULL) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    kern_pool.count += started, kern_pool.idle += started;
    return started;
}

/* Runs `work` on up to `helpers` threads of the pool, and `here` on this one too. It says whether any ran it. */
static bool kern_share(void (*work)(void*), void* argument, uint64_t helpers, bool here) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, kern_watch_forks);
    kern_posted job;
    memset(&job, 0, sizeof job);
    job.work = work, job.argument = argument, job.wanted = helpers;
#ifdef CPU_COUNT
    sched_getaffinity(0, sizeof job.cores, &job.cores);
#endif
    pthread_mutex_lock(&kern_pool.lock);
    job.next = kern_pool.first, kern_pool.first = &job;
    __atomic_fetch_add(&kern_pool.wanted, helpers, __ATOMIC_RELAXED);
    /* If the system refuses a thread, the others do its part. */
    while (kern_pool.idle < kern_pool.wanted && kern_start()) {}
    for (uint64_t i = 0; i < helpers; i++) pthread_cond_signal(&kern_pool.arrived);
    const bool runs = here || (kern_pool.count && !kern_pool.is_closing);
    pthread_mutex_unlock(&kern_pool.lock);
    if (here) work(argument), kern_spin(&job.inside, true);

    pthread_mutex_lock(&kern_pool.lock);
    while (job.inside || (runs && !here && !job.done)) pthread_cond_wait(&kern_pool.left, &kern_pool.lock);
    __atomic_fetch_sub(&kern_pool.wanted, job.wanted, __ATOMIC_RELAXED);
    kern_posted** link = &kern_pool.first;
    while (*link != &job) link = &(*link)->next;
    *link = job.next;
    pthread_mutex_unlock(&kern_pool.lock);
    return runs;
}
