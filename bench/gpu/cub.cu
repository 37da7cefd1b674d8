// CUB's side of the suite, for ctypes. Each part is compiled by itself, with PART_name defined, so all build at once.
#include <cub/cub.cuh>

constexpr size_t SCRATCH_BYTES = 64 << 20;

inline void* scratch() {
  static void* memory = nullptr;
  if (!memory) cudaMalloc(&memory, SCRATCH_BYTES);
  return memory;
}

template <cub::WarpLoadAlgorithm L, cub::WarpStoreAlgorithm S, int K>
__global__ void __launch_bounds__(256) copy_tiles(const int* in, int* out) {
  using Load = cub::WarpLoad<int, K, L>;
  using Store = cub::WarpStore<int, K, S>;
  __shared__ union { typename Load::TempStorage l; typename Store::TempStorage s; } tmp[8];
  int w = threadIdx.x / 32, items[K];
  size_t origin = (blockIdx.x * 8ull + w) * 32 * K;
  Load(tmp[w].l).Load(const_cast<int*>(in) + origin, items);
  __syncwarp();
  for (int k = 0; k < K; k++) items[k] += k;
  Store(tmp[w].s).Store(out + origin, items);
}

#ifdef PART_tile_sort
constexpr int TILE = 2048;

template <int THREADS, int BITS>
__global__ void __launch_bounds__(THREADS) radix_sort_tiles(const unsigned* in, unsigned* out) {
  using Sort = cub::BlockRadixSort<unsigned, THREADS, TILE / THREADS, cub::NullType, BITS>;
  __shared__ typename Sort::TempStorage tmp;
  unsigned keys[TILE / THREADS];
  size_t origin = size_t(blockIdx.x) * TILE;
  cub::LoadDirectStriped<THREADS>(threadIdx.x, in + origin, keys);
  Sort(tmp).SortBlockedToStriped(keys);
  cub::StoreDirectStriped<THREADS>(threadIdx.x, out + origin, keys);
}

template <int THREADS>
__global__ void __launch_bounds__(THREADS) merge_sort_tiles(const unsigned* in, unsigned* out) {
  using Sort = cub::BlockMergeSort<unsigned, THREADS, TILE / THREADS>;
  using Store = cub::BlockStore<unsigned, THREADS, TILE / THREADS, cub::BLOCK_STORE_WARP_TRANSPOSE>;
  __shared__ union { typename Sort::TempStorage sort; typename Store::TempStorage store; } tmp;
  unsigned keys[TILE / THREADS];
  size_t origin = size_t(blockIdx.x) * TILE;
  cub::LoadDirectStriped<THREADS>(threadIdx.x, in + origin, keys);
  Sort(tmp.sort).Sort(keys, [](unsigned a, unsigned b) { return a < b; });
  __syncthreads();
  Store(tmp.store).Store(out + origin, keys);
}

#define SORTS(T) \
  extern "C" void radix4_##T(unsigned* x, unsigned* y, long n) { radix_sort_tiles<T, 4><<<n / TILE, T>>>(x, y); } \
  extern "C" void radix5_##T(unsigned* x, unsigned* y, long n) { radix_sort_tiles<T, 5><<<n / TILE, T>>>(x, y); } \
  extern "C" void merge_##T(unsigned* x, unsigned* y, long n) { merge_sort_tiles<T><<<n / TILE, T>>>(x, y); }
SORTS(64) SORTS(128) SORTS(256)
#endif

#ifdef PART_sum
extern "C" void run(float* x, float* y, long n) {
  size_t bytes = SCRATCH_BYTES;
  cub::DeviceReduce::Sum(scratch(), bytes, x, y, (int)n);
}
#endif

#ifdef PART_scan
extern "C" void run(int* x, int* y, long n) {
  size_t bytes = SCRATCH_BYTES;
  cub::DeviceScan::InclusiveSum(scratch(), bytes, x, y, (int)n);
}
#endif

#ifdef PART_histogram
extern "C" void run(unsigned char* x, int* y, long n) {
  size_t bytes = SCRATCH_BYTES;
  cub::DeviceHistogram::HistogramEven(scratch(), bytes, x, y, 257, 0, 256, (int)n);
}
#endif

#ifdef PART_warp_copy
#define COPY(name, A) \
  extern "C" void name(int* x, int* y, long n) { copy_tiles<cub::WARP_LOAD_##A, cub::WARP_STORE_##A, 8><<<n / 2048, 256>>>(x, y); }
COPY(direct, DIRECT) COPY(striped, STRIPED) COPY(vectorize, VECTORIZE) COPY(transpose, TRANSPOSE)
#endif
