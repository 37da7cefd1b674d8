/* The tests put their calls into `main`. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include "cases.h"

#ifdef __CUDACC__
#define LAUNCH(base, ...) wait_for(base##_cuda_launch(__VA_ARGS__, NULL))
#define LAST_ERROR cases_cuda_last_error
static int wait_for(int code) { return code ? code : cases_cuda_synchronize(NULL); }
static void* allocate(size_t size) { void* memory = NULL; cudaMallocManaged(&memory, size); return memory; }
#else
#define LAUNCH(base, ...) base##_cpu_launch(__VA_ARGS__, 0)
#define LAST_ERROR cases_cpu_last_error
#define allocate malloc
#endif

static void* load(const char* path, size_t size) {
    void* memory = allocate(size + 1);
    FILE* file = fopen(path, "rb");
    if (!memory || !file || fread(memory, 1, size, file) != size) exit(9);
    fclose(file);
    return memory;
}

static void save(const char* path, const void* memory, size_t size) {
    FILE* file = fopen(path, "wb");
    if (!file || fwrite(memory, 1, size, file) != size || fclose(file)) exit(9);
}

int main(void) {
CALLS
    return 0;
}
