// A Kern program may compare an unsigned number with 0, or hold code that constants put out of reach.
#pragma nv_diag_suppress 111, 128, 186, 514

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
#line 10
    const i32 v24 = __shfl_xor_sync(0xffffffffu, r0, 1, 32);
    const i32 v25 = (i32)((u32)r0 + (u32)v24);
#line 10
    const i32 v27 = __shfl_xor_sync(0xffffffffu, v25, 2, 32);
    const i32 v28 = (i32)((u32)v25 + (u32)v27);
#line 10
    const i32 v30 = __shfl_xor_sync(0xffffffffu, v28, 4, 32);
    const i32 v31 = (i32)((u32)v28 + (u32)v30);
#line 10
    const i32 v33 = __shfl_xor_sync(0xffffffffu, v31, 8, 32);
    const i32 v34 = (i32)((u32)v31 + (u32)v33);
#line 10
    const i32 v36 = __shfl_xor_sync(0xffffffffu, v34, 16, 32);
    const i32 v39 = (i32)((u32)v34 + (u32)v36);
#line 11
    if ((i32)(threadIdx.x & 31u) == 0) {
#line 11
        atomicAdd((u32*)&p_total[0], (u32)v39);
    }
}
#line 4 "count.kern"
extern "C" __global__ void __launch_bounds__(64)
kern0_count_general(const f32* __restrict__ p_x, i32* __restrict__ p_total, const i64 d_n, const Faults faults) {
    i32 r0 = 0;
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
    if (fault > 0) fault = claim_report(faults, fault);
#line 10
    const i32 v19 = __shfl_xor_sync(0xffffffffu, r0, 1, 32);
    const i32 v20 = (i32)((u32)r0 + (u32)v19);
#line 10
    const i32 v22 = __shfl_xor_sync(0xffffffffu, v20, 2, 32);
    const i32 v23 = (i32)((u32)v20 + (u32)v22);
#line 10
    const i32 v25 = __shfl_xor_sync(0xffffffffu, v23, 4, 32);
    const i32 v26 = (i32)((u32)v23 + (u32)v25);
#line 10
    const i32 v28 = __shfl_xor_sync(0xffffffffu, v26, 8, 32);
    const i32 v29 = (i32)((u32)v26 + (u32)v28);
#line 10
    const i32 v31 = __shfl_xor_sync(0xffffffffu, v29, 16, 32);
    const i32 v34 = (i32)((u32)v29 + (u32)v31);
#line 11
    if (((i64)(u64)threadIdx.x % 32ll) == 0ll) {
#line 11
        atomicAdd((u32*)&p_total[0ll], (u32)v34);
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
