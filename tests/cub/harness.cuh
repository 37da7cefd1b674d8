// Runs Kern's and CUB's side of a case on the same data, and prints where they differ.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <numeric>
#include <random>
#include <vector>

#include "cub_side.cuh"

static bool alone;  // Runs only Kern's side, for compute-sanitizer.
static int failures;
void compare_all();

template <class C, class Op>
__global__ void cub_kernel(typename C::T* items, int* values, typename C::T* memory, int valid) {
  int t = threadIdx.x + C::X * (threadIdx.y + C::Y * threadIdx.z);
  C c;
  c.group = t / C::GROUP, c.valid = valid, c.memory = memory + c.group * C::SIZE;
  for (int i = 0; i < C::K; i++) c.items[i] = items[t * C::K + i], c.values[i] = values[t * C::K + i];
  Op::run(c);
  for (int i = 0; i < C::K; i++) items[t * C::K + i] = c.items[i], values[t * C::K + i] = c.values[i];
}

// A vector's copy on the device, which is copied back at the end of its scope.
template <class T>
struct OnDevice {
  std::vector<T>& host;
  T* data;
  OnDevice(std::vector<T>& host) : host(host) {
    cudaMalloc(&data, host.size() * sizeof(T));
    cudaMemcpy(data, host.data(), host.size() * sizeof(T), cudaMemcpyHostToDevice);
  }
  ~OnDevice() {
    cudaMemcpy(host.data(), data, host.size() * sizeof(T), cudaMemcpyDeviceToHost);
    cudaFree(data);
  }
};

template <class C>
struct State {
  using T = typename C::T;
  std::vector<T> items, memory;
  std::vector<int> values;

  // Items of both signs and with many ties, and values that are a permutation.
  explicit State(int offset) : items(C::THREADS * C::K), memory(items.size() + offset), values(items.size()) {
    std::mt19937 random(offset);
    auto item = [&] { return T(T(int(random() % 241) - 120) * (std::is_integral_v<T> ? T(3) : T(0.37))); };
    std::generate(items.begin(), items.end(), item);
    std::generate(memory.begin(), memory.end(), item);
    std::iota(values.begin(), values.end(), 0);
    std::shuffle(values.begin(), values.end(), random);
  }

  template <class Launch>
  void run(Launch launch) {
    OnDevice<T> device_items(items), device_memory(memory);
    OnDevice<int> device_values(values);
    launch(device_items.data, device_values.data, device_memory.data);
  }
};

template <class C, class Op>
bool agree(const State<C>& kern, const State<C>& cub, int valid) {
  using T = typename C::T;
  // Each partial sum is off by at most one rounding of a total that is seldom above 45 * sqrt(SIZE).
  double slack = Op::ROUNDS && !std::is_integral_v<T> ? 45.0 * C::SIZE * std::numeric_limits<T>::epsilon() : 0;
  for (size_t i = 0; i < kern.items.size(); i++) {
    bool near = std::abs(double(kern.items[i]) - double(cub.items[i])) <= slack;
    if (Op::defines(i % C::SIZE, valid) && !(near && kern.values[i] == cub.values[i])) return false;
  }
  return kern.memory == cub.memory;
}

template <class C, class Op, class Launcher>
void compare(const char* name, Launcher launch) {
  std::vector<int> counts = {C::SIZE};
  if (Op::PARTIAL) counts = {0, 1, C::K, 32 * C::K - 1, 32 * C::K + 1, C::SIZE / 2, C::SIZE - 1, C::SIZE, C::SIZE + 9};
  for (int valid : counts) {
    for (int offset : {0, 1, 6}) {
      int clamped = std::min(valid, C::SIZE), status = 0;
      if (valid < Op::LEAST_VALID) continue;
      State<C> kern(offset), cub(offset);
      kern.run([&](auto* items, int* values, auto* memory) {
        status = launch(items, values, memory, offset, valid, kern.memory.size(), nullptr);
        status = status ? status : cases_cuda_synchronize(nullptr);
      });
      if (!alone) {
        cub.run([&](auto* items, int* values, auto* memory) {
          cub_kernel<C, Op><<<1, dim3(C::X, C::Y, C::Z)>>>(items, values, memory + offset, clamped);
        });
      }
      cudaError_t error = cudaGetLastError();
      if (status || error || (!alone && !agree<C, Op>(kern, cub, clamped))) {
        const char* why = status ? cases_cuda_last_error() : error ? cudaGetErrorString(error) : "they differ";
        printf("%s at offset %d with %d valid: %s\n", name, offset, valid, why);
        failures++;
        return;
      }
    }
  }
}

int main(int count, char**) {
  alone = count > 1;
  compare_all();
  return failures > 0;
}
