// Times the exported matmul from C++: exported M N K prints the median milliseconds of a launch.
#include <cuda_runtime.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "matmul.h"

// Numbers from 0 to 1, as `kern bench` makes them: the power that tensor cores draw depends on the data.
static uint16_t* random_matrix(size_t count) {
    std::vector<uint16_t> numbers(count);
    for (uint16_t& number : numbers) {
        const float value = (float)drand48();
        uint32_t bits;
        memcpy(&bits, &value, sizeof bits);
        number = bits >> 16;
    }
    uint16_t* matrix;
    cudaMalloc(&matrix, 2 * count);
    cudaMemcpy(matrix, numbers.data(), 2 * count, cudaMemcpyHostToDevice);
    return matrix;
}

int main(int, char** words) {
    const int64_t m = atol(words[1]), n = atol(words[2]), k = atol(words[3]), runs = 1000;
    uint16_t *a = random_matrix(m * k), *b = random_matrix(k * n), *c = random_matrix(m * n);
    std::vector<cudaEvent_t> events(runs + 1);
    for (cudaEvent_t& event : events) cudaEventCreate(&event);
    for (int run = -300; run <= runs; run++) {
        if (matmul_cuda_launch(a, b, c, m, k, n, nullptr)) return fprintf(stderr, "%s\n", matmul_cuda_last_error());
        if (run >= 0) cudaEventRecord(events[run]);
    }
    if (matmul_cuda_synchronize(nullptr)) return 3;
    std::vector<float> times(runs);
    for (int run = 0; run < runs; run++) cudaEventElapsedTime(&times[run], events[run], events[run + 1]);
    std::sort(times.begin(), times.end());
    printf("%f\n", times[runs / 2]);
}
