/* Runs the kernels of scale.kern on the CPU, and on the GPU if the build and the machine have one. */
#include <stdio.h>

#include "scale.h"

#ifdef WITH_CUDA
#include <cuda_runtime_api.h>
#endif

enum { N = 4, FAULT = 3 };

static void show(const char* where, const float* x) { printf("%s: %g %g %g %g\n", where, x[0], x[1], x[2], x[3]); }

static int on_cpu(void) {
    float x[N] = {1, 2, 3, 4}, picked[2];
    if (twice_cpu_launch(x, N, 0) || thrice_cpu_launch(x, N, 0)) {
        fprintf(stderr, "%s\n", scale_cpu_last_error());
        return 1;
    }
    show("cpu", x);

    /* The exported code keeps its checks: a bad index is an error with a message. */
    const int32_t at[2] = {1, 7};
    if (pick_cpu_launch(x, at, picked, N, 2, 0) != FAULT) return 1;
    printf("caught: %s\n", scale_cpu_last_error());
    return 0;
}

#ifdef WITH_CUDA
static int on_gpu(void) {
    float x[N] = {1, 2, 3, 4};
    void* device;
    if (cudaMalloc(&device, sizeof x) != cudaSuccess) {
        puts("gpu: none found");
        return 0;
    }
    cudaMemcpy(device, x, sizeof x, cudaMemcpyHostToDevice);
    /* Launches only queue their work on the stream, and the wait reports any fault. */
    int failed = twice_cuda_launch(device, N, NULL) || thrice_cuda_launch(device, N, NULL) || scale_cuda_synchronize(NULL);
    cudaMemcpy(x, device, sizeof x, cudaMemcpyDeviceToHost);
    cudaFree(device);
    if (failed) fprintf(stderr, "%s\n", scale_cuda_last_error());
    else show("gpu", x);
    return failed;
}
#else
static int on_gpu(void) {
    puts("gpu: built without CUDA");
    return 0;
}
#endif

int main(void) { return on_cpu() || on_gpu(); }
