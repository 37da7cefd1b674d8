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

__device__ __forceinline__ f32 f32_from_f16(f16 x) {
    f32 result;
    asm("cvt.f32.f16 %0, %1;" : "=f"(result) : "h"(x));
    return result;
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

// The way back to the host for `print`: a ring of lines, which the host empties while the kernel runs.
struct Lines {
    u64* begun;
    volatile u64* ring;  // How many lines the host has read, and then the slots.
    u64 slots;
};

template <int SlotWords, int N> __device__ __noinline__ void send_line(Lines lines, u32 site, Items<u64, N> values) {
    if (lines.slots == 0) return;
    const u64 line = atomicAdd(lines.begun, 1ull);
    while (line - lines.ring[0] >= lines.slots) __nanosleep(100000);
    volatile u64* const slot = lines.ring + 1 + line % lines.slots * SlotWords;
    for (int i = 0; i < N; i++) slot[1 + i] = values.at[i];
    __threadfence_system();
    slot[0] = site + 1ull;
}

#line 2 "gather.kern"
extern "C" __global__ void __launch_bounds__(256)
kern0_gather_fast(const f64* __restrict__ p_x, const i32* __restrict__ p_at, f64* __restrict__ p_y, const f16 p_scale, const i64 d0, const i64 d_n, const Faults faults, const Lines lines) {
    static const __align__(16) u64 bits_b4_WEIGHTS[2] = {
        0x3ff0000000000000, 0x3fd0000000000000,
    };
    const f64* const b4_WEIGHTS = (const f64*)bits_b4_WEIGHTS;
    u32 saved_u32_0 = 0;
    i32 fault = 0;
    const i32 v30 = (i32)(threadIdx.x + (blockIdx.x * 256u));
#line 2
    if (v30 < (i32)d_n) {
#line 4
        const i32 v34 = __ldg(&p_at[v30]);
        const bool v36 = v34 != 7;
#line 5
        if (!v36 & (fault == 0)) fault = 1, saved_u32_0 = (u32)v34;
        const bool v39 = (u32)v34 < (u32)(i32)d0;
#line 6
        if (!v39 & (fault == 0)) fault = 2, saved_u32_0 = (u32)v34;
#line 6
        const f64 v41 = v39 ? __ldg(&p_x[v34]) : 0.0;
        const f64 v42 = (f64)f32_from_f16(p_scale);
        const i32 v45 = (i32)((u32)v34 & 1u);
        const f64 v49 = (v45 == 0) ? v41 : 0.0;
        const i32 v52 = v34 % 2;
        const bool v54 = (u32)v52 < 2u;
#line 7
        if (!v54 & (fault == 0)) fault = 3, saved_u32_0 = (u32)v52;
#line 7
        const f64 v56 = v54 ? b4_WEIGHTS[v52] : 0.0;
        const f64 v57 = __dmul_rn((v45 == 1) ? v42 : v49, v56);
#line 7
        p_y[v30] = v57;
#line 8
        if (v34 < 0) {
#line 8
            if (fault == 0) send_line<3, 2>(lines, 7u, {{(u64)__double_as_longlong(v57), (u64)(v34 < (-1))}});
        }
    }
#line 2
    if (fault == 0) return;
    switch (fault > 0 ? claim_report(faults, fault) : fault) {
        case -1: {
            faults.report[1] = (u64)(i32)(threadIdx.x + (blockIdx.x * 256u));
            faults.report[7] = (u64)(i32)saved_u32_0;
            send_report(faults, 1u);
            break;
        }
        case -2: {
            faults.report[1] = (u64)(i32)(threadIdx.x + (blockIdx.x * 256u));
            faults.report[7] = (u64)(i32)saved_u32_0;
            faults.report[8] = (u64)(i32)d0;
            send_report(faults, 2u);
            break;
        }
        case -3: {
            faults.report[1] = (u64)(i32)(threadIdx.x + (blockIdx.x * 256u));
            faults.report[7] = (u64)(i32)saved_u32_0;
            faults.report[8] = (u64)2;
            send_report(faults, 4u);
            break;
        }
    }
}
#line 2 "gather.kern"
extern "C" __global__ void __launch_bounds__(256)
kern0_gather_large(const f64* __restrict__ p_x, const i32* __restrict__ p_at, f64* __restrict__ p_y, const f16 p_scale, const i64 d0, const i64 d_n, const Faults faults, const Lines lines) {
    static const __align__(16) u64 bits_b4_WEIGHTS[2] = {
        0x3ff0000000000000, 0x3fd0000000000000,
    };
    const f64* const b4_WEIGHTS = (const f64*)bits_b4_WEIGHTS;
    u32 saved_u32_0 = 0;
    i32 fault = 0;
    const i64 v26 = (i64)((u64)(i64)(i32)threadIdx.x + ((u64)(i64)(i32)blockIdx.x * 256ull));
#line 2
    if (v26 < d_n) {
#line 4
        const i32 v30 = __ldg(&p_at[v26]);
        const bool v32 = v30 != 7;
#line 5
        if (!v32 & (fault == 0)) fault = 1, saved_u32_0 = (u32)v30;
        const bool v35 = (u64)(i64)v30 < (u64)d0;
#line 6
        if (!v35 & (fault == 0)) fault = 2, saved_u32_0 = (u32)v30;
#line 6
        const f64 v37 = v35 ? __ldg(&p_x[v30]) : 0.0;
        const f64 v38 = (f64)f32_from_f16(p_scale);
        const i32 v41 = (i32)((u32)v30 & 1u);
        const f64 v45 = (v41 == 0) ? v37 : 0.0;
        const i32 v48 = v30 % 2;
        const bool v50 = (u32)v48 < 2u;
#line 7
        if (!v50 & (fault == 0)) fault = 3, saved_u32_0 = (u32)v48;
#line 7
        const f64 v52 = v50 ? b4_WEIGHTS[v48] : 0.0;
        const f64 v53 = __dmul_rn((v41 == 1) ? v38 : v45, v52);
#line 7
        p_y[v26] = v53;
#line 8
        if (v30 < 0) {
#line 8
            if (fault == 0) send_line<3, 2>(lines, 7u, {{(u64)__double_as_longlong(v53), (u64)(v30 < (-1))}});
        }
    }
#line 2
    if (fault == 0) return;
    switch (fault > 0 ? claim_report(faults, fault) : fault) {
        case -1: {
            faults.report[1] = (u64)(i64)((u64)(i64)(i32)threadIdx.x + ((u64)(i64)(i32)blockIdx.x * 256ull));
            faults.report[7] = (u64)(i32)saved_u32_0;
            send_report(faults, 1u);
            break;
        }
        case -2: {
            faults.report[1] = (u64)(i64)((u64)(i64)(i32)threadIdx.x + ((u64)(i64)(i32)blockIdx.x * 256ull));
            faults.report[7] = (u64)(i32)saved_u32_0;
            faults.report[8] = (u64)d0;
            send_report(faults, 2u);
            break;
        }
        case -3: {
            faults.report[1] = (u64)(i64)((u64)(i64)(i32)threadIdx.x + ((u64)(i64)(i32)blockIdx.x * 256ull));
            faults.report[7] = (u64)(i32)saved_u32_0;
            faults.report[8] = (u64)2;
            send_report(faults, 4u);
            break;
        }
    }
}
#line 2 "gather.kern"
extern "C" __global__ void __launch_bounds__(256)
kern0_gather_general(const f64* __restrict__ p_x, const i32* __restrict__ p_at, f64* __restrict__ p_y, const f16 p_scale, const i64 d0, const i64 d_n, const Faults faults, const Lines lines) {
    static const __align__(16) u64 bits_b4_WEIGHTS[2] = {
        0x3ff0000000000000, 0x3fd0000000000000,
    };
    const f64* const b4_WEIGHTS = (const f64*)bits_b4_WEIGHTS;
    u32 saved_u32_0 = 0;
    i32 fault = 0;
    const i64 v9 = (i64)(((((u64)blockIdx.y * 0x40000000ull) + (u64)blockIdx.x) * 256ull) + (u64)threadIdx.x);
#line 2
    if (v9 < d_n) {
        const bool v18 = (u64)v9 < (u64)d_n;
#line 4
        if (!v18 & (fault == 0)) fault = 1;
#line 4
        const i32 v20 = v18 ? __ldg(&p_at[v9]) : 0;
        const bool v22 = v20 != 7;
#line 5
        if (!v22 & (fault == 0)) fault = 2, saved_u32_0 = (u32)v20;
        const i64 v24 = (i64)v20;
        const bool v25 = (u64)v24 < (u64)d0;
#line 6
        if (!v25 & (fault == 0)) fault = 3, saved_u32_0 = (u32)v20;
#line 6
        const f64 v27 = v25 ? __ldg(&p_x[v24]) : 0.0;
        const f64 v28 = (f64)f32_from_f16(p_scale);
        const i32 v31 = (i32)((u32)v20 & 1u);
        const bool v33 = (u64)(i64)v31 < 2ull;
#line 7
        if (!v33 & (fault == 0)) fault = 4, saved_u32_0 = (u32)v31;
        const f64 v39 = (v31 == 0) ? v27 : 0.0;
        const i32 v42 = v20 % 2;
        const i64 v43 = (i64)v42;
        const bool v44 = (u64)v43 < 2ull;
#line 7
        if (!v44 & (fault == 0)) fault = 5, saved_u32_0 = (u32)v42;
#line 7
        const f64 v46 = v44 ? b4_WEIGHTS[v43] : 0.0;
#line 7
        if (v18) p_y[v9] = __dmul_rn((v31 == 1) ? v28 : v39, v46);
#line 8
        if (v20 < 0) {
#line 8
            const f64 v49 = v18 ? p_y[v9] : 0.0;
#line 8
            if (fault == 0) send_line<3, 2>(lines, 7u, {{(u64)__double_as_longlong(v49), (u64)(v20 < (-1))}});
        }
    }
#line 2
    if (fault == 0) return;
    switch (fault > 0 ? claim_report(faults, fault) : fault) {
        case -1: {
            faults.report[1] = (u64)(i64)(((((u64)blockIdx.y * 0x40000000ull) + (u64)blockIdx.x) * 256ull) + (u64)threadIdx.x);
            faults.report[7] = (u64)(i64)(((((u64)blockIdx.y * 0x40000000ull) + (u64)blockIdx.x) * 256ull) + (u64)threadIdx.x);
            faults.report[8] = (u64)d_n;
            send_report(faults, 0u);
            break;
        }
        case -2: {
            faults.report[1] = (u64)(i64)(((((u64)blockIdx.y * 0x40000000ull) + (u64)blockIdx.x) * 256ull) + (u64)threadIdx.x);
            faults.report[7] = (u64)(i32)saved_u32_0;
            send_report(faults, 1u);
            break;
        }
        case -3: {
            faults.report[1] = (u64)(i64)(((((u64)blockIdx.y * 0x40000000ull) + (u64)blockIdx.x) * 256ull) + (u64)threadIdx.x);
            faults.report[7] = (u64)(i32)saved_u32_0;
            faults.report[8] = (u64)d0;
            send_report(faults, 2u);
            break;
        }
        case -4: {
            faults.report[1] = (u64)(i64)(((((u64)blockIdx.y * 0x40000000ull) + (u64)blockIdx.x) * 256ull) + (u64)threadIdx.x);
            faults.report[7] = (u64)(i32)saved_u32_0;
            faults.report[8] = (u64)2ll;
            send_report(faults, 3u);
            break;
        }
        case -5: {
            faults.report[1] = (u64)(i64)(((((u64)blockIdx.y * 0x40000000ull) + (u64)blockIdx.x) * 256ull) + (u64)threadIdx.x);
            faults.report[7] = (u64)(i32)saved_u32_0;
            faults.report[8] = (u64)2ll;
            send_report(faults, 4u);
            break;
        }
    }
}
