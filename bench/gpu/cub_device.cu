// The peers of the module `device`, and of a host function's launches, for ctypes. All work on the default stream.
#include <cub/cub.cuh>
#include <cuda.h>
#include <dlfcn.h>

// Calls `run` to ask for the size of its scratch, and then with it. The scratch is kept for the next call.
template <typename Run>
int with_scratch(Run run) {
  static void* memory = nullptr;
  static size_t room = 0;
  size_t bytes = 0;
  if (cudaError_t error = run(nullptr, bytes)) return error;
  if (bytes > room) {
    cudaFree(memory);
    if (cudaError_t error = cudaMalloc(&memory, room = bytes)) return error;
  }
  return run(memory, bytes);
}

// CUB is quickest with 32-bit offsets, so it gets them where they suffice.
#define RUN(call, ...) \
  return n < (1l << 31) ? with_scratch([&](void* s, size_t& bytes) { return call(s, bytes, __VA_ARGS__, (int)n); }) \
                        : with_scratch([&](void* s, size_t& bytes) { return call(s, bytes, __VA_ARGS__, n); })

struct Positive {
  __device__ bool operator()(int v) const { return v > 0; }
};

extern "C" int sum(long n, int* x, int* total) { RUN(cub::DeviceReduce::Sum, x, total); }
extern "C" int inclusive_sum(long n, int* x, int* y) { RUN(cub::DeviceScan::InclusiveSum, x, y); }

extern "C" int filter(long n, int* x, int* kept, long* count) {
  return with_scratch([&](void* s, size_t& bytes) { return cub::DeviceSelect::If(s, bytes, x, kept, count, n, Positive()); });
}

// After four passes the result is back in `keys`, but a small sort leaves it in `spare`. It gives -1 then.
template <typename Sort>
int sorted(cub::DoubleBuffer<int>& keys, Sort sort) {
  const int error = sort();
  return error ? error : -keys.selector;
}

extern "C" int sort(long n, int* keys, int* spare) {
  cub::DoubleBuffer<int> k(keys, spare);
  return sorted(k, [&]() -> int { RUN(cub::DeviceRadixSort::SortKeys, k); });
}

extern "C" int sort_pairs(long n, int* keys, int* spare, int* values, int* spare_values) {
  cub::DoubleBuffer<int> k(keys, spare), v(values, spare_values);
  return sorted(k, [&]() -> int { RUN(cub::DeviceRadixSort::SortPairs, k, v); });
}

__global__ void bump(float* x, long n) {
  const long i = blockIdx.x * 256l + threadIdx.x;
  if (i < n) x[i] += 1.0f;
}

extern "C" int launches(long n, float* x) {
  static const auto launch = (decltype(&cuLaunchKernel))dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuLaunchKernel");
  cudaFunction_t function;
  int error = cudaGetFuncBySymbol(&function, (const void*)bump);
  void* arguments[] = {&x, &n};
  for (int i = 0; i < 1000 && !error; i++) error = launch(function, (n + 255) / 256, 1, 1, 256, 1, 1, 0, 0, arguments, 0);
  return error;
}
