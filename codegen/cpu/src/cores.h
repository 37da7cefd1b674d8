#include <sched.h>
#include <unistd.h>

#ifdef __linux__
/* Reads up to two numbers from a control group's file. One that is not there, or is `max`, stays as it was. */
static void kern_read_numbers(const char* root, const char* group, const char* name, long long* a, long long* b) {
    char path[1200];
    if (snprintf(path, sizeof path, "%s%s/%s", root, group, name) >= (int)sizeof path) return;
    FILE* file = fopen(path, "re");
    if (!file) return;
    if (fscanf(file, "%lld %lld", a, b) < 1) *a = 0;
    fclose(file);
}

/* The cores' worth of time that this process's control groups allow it, in version 1 or 2. */
static long kern_quota(void) {
    long long least = KERN_MOST_WORKERS;
    char line[1024];
    FILE* groups = fopen("/proc/self/cgroup", "re");
    while (groups && fgets(line, sizeof line, groups)) {
        char* group = strstr(line, ":/");
        if (!group) continue;
        *group++ = ',';
        const char* first = strchr(line, ':');
        group[strcspn(group, "\n")] = 0;
        const bool is_unified = strncmp(line, "0:,", 3) == 0;
        if (!is_unified && !(first && (strncmp(first, ":cpu,", 5) == 0 || strstr(first, ",cpu,")))) continue;
        /* Each group above has a say too, and a container may see its own as the root. */
        for (char* end = group + strlen(group); end; end = strrchr(group, '/')) {
            long long quota = 0, period = 0, unused;
            *end = 0;
            if (is_unified) {
                kern_read_numbers("/sys/fs/cgroup", group, "cpu.max", &quota, &period);
            } else {
                kern_read_numbers("/sys/fs/cgroup/cpu", group, "cpu.cfs_quota_us", &quota, &unused);
                kern_read_numbers("/sys/fs/cgroup/cpu", group, "cpu.cfs_period_us", &period, &unused);
            }
            if (quota > 0 && period > 0 && quota / period < least) least = quota / period;
        }
    }
    if (groups) fclose(groups);
    return least < 1 ? 1 : (long)least;
}
#endif

/* How many cores this thread may use, as Rust's `available_parallelism` counts them for the library. */
static uint64_t kern_cores(void) {
    long cores = 0;
#ifdef CPU_COUNT
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) cores = CPU_COUNT(&allowed);
#endif
    if (cores < 1) cores = sysconf(_SC_NPROCESSORS_ONLN);
#ifdef __linux__
    static long known_quota;
    long quota = __atomic_load_n(&known_quota, __ATOMIC_RELAXED);
    if (!quota) __atomic_store_n(&known_quota, quota = kern_quota(), __ATOMIC_RELAXED);
    if (cores > quota) cores = quota;
#endif
    return cores < 1 ? 1 : (uint64_t)cores;
}
