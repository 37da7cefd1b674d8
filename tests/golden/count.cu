// A Kern program may compare an unsigned number with 0, or hold code that is out of reach or of no use.
#pragma nv_diag_suppress 111, 128, 177, 186, 514

typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned u32;
typedef unsigned long long u64;
typedef unsigned short f16;  // The bits; arithmetic is done in f32.
typedef unsigned short bf16;
typedef float f32;
typedef double f64;

// A value array, passed by value.
template <class T, int N> struct Items { T at[N]; };

__device__ __forceinline__ u32 own_lane() {
    u32 lane;
    asm("mov.u32 %0, %%laneid;" : "=r"(lane));
    return lane;
}

template <class T> __device__ __forceinline__ T warp_sum(T x) {
#if __CUDA_ARCH__ >= 800
    return __reduce_add_sync(0xffffffffu, x);
#else
    for (int half = 1; half < 32; half *= 2) x = (T)((u32)x + (u32)__shfl_xor_sync(0xffffffffu, x, half));
    return x;
#endif
}

// Adds atomically to each scalar of an aligned word. In a kernel that may fault, `atomicAdd` would fetch an old float.
template <class T, int N> __device__ __forceinline__ void add_word(T* at, Items<T, N> x) {
    const u64 global = __cvta_generic_to_global(at);
#if __CUDA_ARCH__ >= 900 && __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1201
    if (N == 4)
        asm volatile("red.global.add.v4.f32 [%0], {%1, %2, %3, %4};" ::"l"(global), "f"((f32)x.at[0]), "f"((f32)x.at[1 % N]),
                     "f"((f32)x.at[2 % N]), "f"((f32)x.at[3 % N]) : "memory");
    else if (N == 2)
        asm volatile("red.global.add.v2.f32 [%0], {%1, %2};" ::"l"(global), "f"((f32)x.at[0]), "f"((f32)x.at[1 % N]) : "memory");
    else
#endif
    for (int i = 0; i < N; i++) {
        if ((T)0.5 == 0) atomicAdd(at + i, x.at[i]);
        else if (sizeof(T) == 4) asm volatile("red.global.add.f32 [%0], %1;" ::"l"(global + 4 * i), "f"((f32)x.at[i]) : "memory");
        else asm volatile("red.global.add.f64 [%0], %1;" ::"l"(global + 8 * i), "d"((f64)x.at[i]) : "memory");
    }
}

// Whether a whole warp is here with one address.
__device__ __forceinline__ bool warp_meets_at(const void* at) {
    int is_one_place = 0;
    if (__activemask() == 0xffffffffu) __match_all_sync(0xffffffffu, (u64)at, &is_one_place);
    return is_one_place;
}

// Where a whole warp adds to one word, its first thread adds for all.
template <class T, int N> __device__ __forceinline__ void add_in_warp(T* at, Items<T, N> x) {
    const u32 all = 0xffffffffu;
    if (warp_meets_at(at)) {
#pragma unroll 1
        for (int half = 1; half < 32; half *= 2)
            for (int i = 0; i < N; i++) x.at[i] += __shfl_xor_sync(all, x.at[i], half);
        if (own_lane() != 0) return;
    }
    add_word(at, x);
}

// For scalars that all of a warp adds to. In each round a lane hands on half of its sums, and so ends with one.
template <class T, int N> __device__ __forceinline__ void add_across_warp(T* at, Items<T, N> x) {
    const u32 all = 0xffffffffu;
    if (!warp_meets_at(at)) {
#pragma unroll
        for (int i = 0; i < N; i++) add_word<T, 1>(at + i, {{x.at[i]}});
        return;
    }
    const u32 lane = own_lane();
#pragma unroll
    for (int round = 0; round < 5; round++) {
        const int half = 1 << round;
#pragma unroll
        for (int i = 0; i < N; i += 2 * half) {
            const T low = x.at[i], high = x.at[i + half < N ? i + half : i];
            x.at[i] = (lane & half ? high : low) + __shfl_xor_sync(all, lane & half ? low : high, half);
        }
    }
    if (lane < N) add_word<T, 1>(at + lane, {{x.at[0]}});
}

// The way back to the host for a fault. The first thread to fail sets `claimed`, and then alone writes `report`.
struct Faults {
    u32* claimed;
    volatile u64* report;
    u64 tag;
};

// A thread's `fault` is 0 until a check fails, and then that check's number. Claiming negates the number if this
// thread is the first, and otherwise replaces it with one that no check has.
__device__ __forceinline__ i32 claim_report(const Faults& faults, i32 fault) {
    return atomicCAS(faults.claimed, 0u, 1u) == 0u ? -fault : -0x7fffffff;
}

// The host reads the rest of the report once its first word is set.
__device__ __forceinline__ void send_report(const Faults& faults, u32 site) {
    __threadfence_system();
    faults.report[0] = faults.tag << 32 | (site + 1u);
}

#line 4 "count.kern"
extern "C" __global__ void __launch_bounds__(64)
kern0_count_fast(const f32* __restrict__ p_x, i32* __restrict__ p_total, const i64 d_n) {
    i32 r0 = 0;
    i32 r4 = 0;
    r0 = 0;
#line 6
    for (i32 v11 = (i32)threadIdx.x; v11 < (i32)d_n; v11 += 64) {
#line 7
        const f32 v13 = __ldg(&p_x[v11]);
#line 7
        if (v13 < 0.0f) {
            break;
        }
        r0 = (i32)((u32)r0 + 1u);
    }
    const i32 v18 = r0;
    const i32 v22 = (i32)(threadIdx.x & 31u);
    const i32 v37 = warp_sum<i32>(v18);
    r4 = v37;
#line 11
    if (v22 == 0) add_in_warp<u32, 1>((u32*)&p_total[0], {{(u32)r4}});
}
#line 4 "count.kern"
extern "C" __global__ void __launch_bounds__(64)
kern0_count_large(const f32* __restrict__ p_x, i32* __restrict__ p_total, const i64 d_n) {
    i32 r0 = 0;
    i32 r4 = 0;
    r0 = 0;
    const i64 v7 = (i64)(i32)threadIdx.x;
    const bool v17 = (((0ll <= v7) & (v7 <= 2130706432ll)) & (0ll <= d_n)) & (d_n <= 2130706432ll);
#line 6
    if (v17) {
        const i32 v18 = (i32)d_n;
#line 6
        for (i32 v19 = (i32)threadIdx.x; v19 < v18; v19 += 64) {
#line 7
            const f32 v21 = __ldg(&p_x[v19]);
#line 7
            if (v21 < 0.0f) {
                break;
            }
            r0 = (i32)((u32)r0 + 1u);
        }
    } else {
#line 6
        #pragma unroll 1
        for (i64 v26 = v7; v26 < d_n; v26 += 64ll) {
#line 7
            const f32 v27 = __ldg(&p_x[v26]);
#line 7
            if (v27 < 0.0f) {
                break;
            }
            r0 = (i32)((u32)r0 + 1u);
        }
    }
    const i32 v32 = r0;
    const i32 v36 = (i32)(threadIdx.x & 31u);
    const i32 v51 = warp_sum<i32>(v32);
    r4 = v51;
#line 11
    if (v36 == 0) add_in_warp<u32, 1>((u32*)&p_total[0], {{(u32)r4}});
}
#line 4 "count.kern"
extern "C" __global__ void __launch_bounds__(64)
kern0_count_general(const f32* __restrict__ p_x, i32* __restrict__ p_total, const i64 d_n, const Faults faults) {
    i32 r0 = 0;
    i32 r4 = 0;
    u64 saved_u64_0 = 0;
    i32 fault = 0;
    r0 = 0;
#line 6
    for (i64 v6 = (i64)(u64)threadIdx.x, more_v6 = v6 < d_n; more_v6; more_v6 = (u64)d_n - (u64)v6 > 64ull, v6 = (i64)((u64)v6 + 64ull)) {
        const bool v7 = (u64)v6 < (u64)d_n;
#line 7
        if (!v7 & (fault == 0)) fault = 1, saved_u64_0 = (u64)v6;
#line 7
        const f32 v9 = v7 ? p_x[v6] : 0.0f;
#line 7
        if (v9 < 0.0f) {
            break;
        }
        r0 = (i32)((u32)r0 + 1u);
    }
    const i32 v15 = r0;
    const i64 v17 = (i64)(u64)threadIdx.x % 32ll;
    if (fault > 0) fault = claim_report(faults, fault);
    const i32 v32 = warp_sum<i32>(v15);
    r4 = v32;
    const i32 v35 = r4;
#line 11
    if (v17 == 0ll) {
#line 11
        add_across_warp<u32, 1>((u32*)&p_total[0ll], {{(u32)v35}});
    }
#line 4
    if (fault == 0) return;
    switch (fault > 0 ? claim_report(faults, fault) : fault) {
        case -1: {
            faults.report[7] = (u64)(i64)saved_u64_0;
            faults.report[8] = (u64)d_n;
            faults.report[1] = blockIdx.x;
            faults.report[2] = blockIdx.y;
            faults.report[3] = blockIdx.z;
            faults.report[4] = threadIdx.x;
            faults.report[5] = threadIdx.y;
            faults.report[6] = threadIdx.z;
            send_report(faults, 0u);
            break;
        }
    }
}
