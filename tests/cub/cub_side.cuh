// CUB's side of each comparison. An operation says what to run, and which of the results CUB defines.
#include <cub/cub.cuh>

// One thread's view of a case. `W` is the width of a warp, or 0 for the block.
template <class T_, int X_, int Y_, int Z_, int W_, int K_>
struct Tile {
  using T = T_;
  static constexpr int X = X_, Y = Y_, Z = Z_, W = W_, K = K_;
  static constexpr int THREADS = X * Y * Z, GROUP = W ? W : THREADS, SIZE = GROUP * K;
  T items[K];
  int values[K];
  T* memory;  // The start of this group's tile.
  int group, valid;
};

template <class Primitive, class C>
__device__ Primitive make(const C& c) {
  __shared__ typename Primitive::TempStorage storage[C::THREADS / C::GROUP];
  return Primitive(storage[c.group]);
}

struct Operation {
  static constexpr bool PARTIAL = false, ROUNDS = false;
  static constexpr int LEAST_VALID = 0;
  static bool defines(int /* place */, int /* valid */) { return true; }
};

// CUB's wide words need an aligned tile, and its guarded calls do not use them.
template <class C>
__device__ bool is_aligned(const C& c) {
  return reinterpret_cast<uintptr_t>(c.memory) % 32 == 0;
}

template <auto ALGORITHM, bool PARTIAL_>
struct Load : Operation {
  static constexpr bool PARTIAL = PARTIAL_;
  template <class C>
  __device__ static void run(C& c) {
    auto load = [&](auto loader) {
      if (PARTIAL) loader.Load(c.memory, c.items, c.valid, typename C::T(99));
      else if (is_aligned(c)) loader.Load(c.memory, c.items);
      else loader.Load(c.memory, c.items, C::SIZE);
    };
    if constexpr (C::W > 0) load(make<cub::WarpLoad<typename C::T, C::K, ALGORITHM, C::W>>(c));
    else load(make<cub::BlockLoad<typename C::T, C::X, C::K, ALGORITHM, C::Y, C::Z>>(c));
  }
};

template <auto ALGORITHM, bool PARTIAL_>
struct Store : Operation {
  static constexpr bool PARTIAL = PARTIAL_;
  template <class C>
  __device__ static void run(C c) {  // A copy, since CUB's transposes overwrite the items.
    auto store = [&](auto storer) {
      if (!PARTIAL && is_aligned(c)) storer.Store(c.memory, c.items);
      else storer.Store(c.memory, c.items, c.valid);
    };
    if constexpr (C::W > 0) store(make<cub::WarpStore<typename C::T, C::K, ALGORITHM, C::W>>(c));
    else store(make<cub::BlockStore<typename C::T, C::X, C::K, ALGORITHM, C::Y, C::Z>>(c));
  }
};

template <class C>
using BlockExchange = cub::BlockExchange<typename C::T, C::X, C::K, false, C::Y, C::Z>;

template <bool TO_BLOCKED>
struct Exchange : Operation {
  template <class C>
  __device__ static void run(C& c) {
    auto exchange = [&](auto exchanger) {
      if (TO_BLOCKED) exchanger.StripedToBlocked(c.items, c.items);
      else exchanger.BlockedToStriped(c.items, c.items);
    };
    if constexpr (C::W > 0) exchange(make<cub::WarpExchange<typename C::T, C::K, C::W>>(c));
    else exchange(make<BlockExchange<C>>(c));
  }
};

struct Scatter : Operation {
  template <class C>
  __device__ static void run(C& c) {
    make<BlockExchange<C>>(c).ScatterToBlocked(c.items, c.items, c.values);
  }
};

struct Plus {
  template <class T>
  __device__ T operator()(T a, T b) const { return a + b; }
};

struct Max {
  template <class T>
  __device__ T operator()(T a, T b) const { return a < b ? b : a; }
};

struct Less {
  template <class T>
  __device__ bool operator()(T a, T b) const { return a < b; }
};

template <class Join, bool PARTIAL_>
struct Reduce : Operation {
  static constexpr bool PARTIAL = PARTIAL_, ROUNDS = std::is_same_v<Join, Plus>;
  static constexpr int LEAST_VALID = 1;
  static bool defines(int place, int) { return place == 0; }
  template <class C>
  __device__ static void run(C& c) {
    using T = typename C::T;
    T own = c.items[0];
    for (int i = 1; i < C::K; i++) own = Join()(own, c.items[i]);
    auto reduce = [&](auto by) { return PARTIAL ? by.Reduce(own, Join(), c.valid) : by.Reduce(own, Join()); };
    if constexpr (C::W > 0) c.items[0] = reduce(make<cub::WarpReduce<T, C::W>>(c));
    else c.items[0] = reduce(make<cub::BlockReduce<T, C::X, cub::BLOCK_REDUCE_WARP_REDUCTIONS, C::Y, C::Z>>(c));
  }
};

template <bool INCLUSIVE>
struct Scan : Operation {
  static constexpr bool ROUNDS = true;
  template <class C>
  __device__ static void run(C& c) {
    auto scan = [&](auto scanner, auto& items) {
      if (INCLUSIVE) scanner.InclusiveSum(items, items);
      else scanner.ExclusiveSum(items, items);
    };
    if constexpr (C::W > 0) scan(make<cub::WarpScan<typename C::T, C::W>>(c), c.items[0]);
    else scan(make<cub::BlockScan<typename C::T, C::X, cub::BLOCK_SCAN_RAKING, C::Y, C::Z>>(c), c.items);
  }
};

template <bool WITH_VALUES, bool DESCENDING, int BEGIN = 0, int END = 0>
struct RadixSort : Operation {
  template <class C>
  __device__ static void run(C& c) {
    using T = typename C::T;
    auto sorter = make<cub::BlockRadixSort<T, C::X, C::K, int, 4, true, cub::BLOCK_SCAN_WARP_SCANS,
                                           cudaSharedMemBankSizeFourByte, C::Y, C::Z>>(c);
    C unused = c;
    auto& values = WITH_VALUES ? c.values : unused.values;
    if (DESCENDING) sorter.SortDescending(c.items, values, BEGIN, END ? END : 8 * sizeof(T));
    else sorter.Sort(c.items, values, BEGIN, END ? END : 8 * sizeof(T));
  }
};

template <bool WITH_VALUES>
struct MergeSort : Operation {
  static constexpr bool PARTIAL = true;
  static bool defines(int place, int valid) { return place < valid; }
  template <class C>
  __device__ static void run(C& c) {
    using T = typename C::T;
    C unused = c;
    auto& values = WITH_VALUES ? c.values : unused.values;
    auto sort = [&](auto sorter) {
      sorter.StableSort(c.items, values, Less(), c.valid, cuda::std::numeric_limits<T>::max());
    };
    if constexpr (C::W > 0) sort(make<cub::WarpMergeSort<T, C::K, C::W, int>>(c));
    else sort(make<cub::BlockMergeSort<T, C::X, C::K, int, C::Y, C::Z>>(c));
  }
};
