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

template <class T> __device__ __forceinline__ T least(T a, T b) { return b < a ? b : a; }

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

#line 1 "saxpy.kern"
extern "C" __global__ void __launch_bounds__(256)
kern0_saxpy_fast(const f32 p_a, const f32* __restrict__ p_x, f32* __restrict__ p_y, const i64 d_n) {
    const i32 v41 = (i32)((blockIdx.x * 1024u) + (threadIdx.x * 4u));
#line 1
    if ((i32)((u32)v41 + 3u) < (i32)d_n) {
#line 3
        const float4 w46 = __ldg((const float4*)&p_x[v41]);
#line 3
        const float4 w50 = *(const float4*)&p_y[v41];
        const f32 v54 = __fmaf_rn(p_a, w46.x, w50.x);
        const f32 v55 = __fmaf_rn(p_a, w46.y, w50.y);
        const f32 v56 = __fmaf_rn(p_a, w46.z, w50.z);
        const f32 v57 = __fmaf_rn(p_a, w46.w, w50.w);
#line 3
        *(float4*)&p_y[v41] = float4{v54, v55, v56, v57};
    } else {
        const i32 v60 = least<i32>((i32)d_n, (i32)((u32)v41 + 1024u));
#line 1
        #pragma unroll 1
        for (i32 v62 = v41; v62 < v60; v62 += 1024) {
            const i32 v66 = least<i32>((i32)d_n, (i32)((u32)v62 + 4u));
#line 1
            #pragma unroll 1
            for (i32 v68 = v62; v68 < v66; v68 += 1) {
#line 3
                const f32 v72 = __ldg(&p_x[v68]);
#line 3
                const f32 v73 = p_y[v68];
#line 3
                p_y[v68] = __fmaf_rn(p_a, v72, v73);
            }
        }
    }
}
#line 1 "saxpy.kern"
extern "C" __global__ void __launch_bounds__(256)
kern0_saxpy_unaligned(const f32 p_a, const f32* __restrict__ p_x, f32* __restrict__ p_y, const i64 d_n) {
    const i32 v37 = (i32)(threadIdx.x + (blockIdx.x * 1024u));
#line 1
    if ((i32)((u32)v37 + 768u) < (i32)d_n) {
#line 3
        const f32 v42 = __ldg(&p_x[v37]);
#line 3
        const f32 v43 = __ldg(&(p_x + v37)[256]);
#line 3
        const f32 v44 = __ldg(&(p_x + v37)[512]);
#line 3
        const f32 v45 = __ldg(&(p_x + v37)[768]);
#line 3
        const f32 v46 = p_y[v37];
#line 3
        const f32 v47 = (p_y + v37)[256];
#line 3
        const f32 v48 = (p_y + v37)[512];
#line 3
        const f32 v49 = (p_y + v37)[768];
#line 3
        p_y[v37] = __fmaf_rn(p_a, v42, v46);
#line 3
        (p_y + v37)[256] = __fmaf_rn(p_a, v43, v47);
#line 3
        (p_y + v37)[512] = __fmaf_rn(p_a, v44, v48);
#line 3
        (p_y + v37)[768] = __fmaf_rn(p_a, v45, v49);
    } else {
        const i32 v56 = least<i32>((i32)d_n, (i32)((u32)v37 + 1024u));
#line 1
        #pragma unroll 1
        for (i32 v58 = v37; v58 < v56; v58 += 256) {
            const i32 v60 = (i32)((u32)v58 + 1u);
#line 1
            #pragma unroll 1
            for (i32 v62 = v58; v62 < v60; v62 += 1) {
#line 3
                const f32 v66 = __ldg(&p_x[v62]);
#line 3
                const f32 v67 = p_y[v62];
#line 3
                p_y[v62] = __fmaf_rn(p_a, v66, v67);
            }
        }
    }
}
#line 1 "saxpy.kern"
extern "C" __global__ void __launch_bounds__(256)
kern0_saxpy_large(const f32 p_a, const f32* __restrict__ p_x, f32* __restrict__ p_y, const i64 d_n) {
    const i64 v21 = (i64)(i32)blockIdx.x;
    const i64 v23 = (i64)(i32)threadIdx.x;
#line 1
    if ((i64)((((u64)v23 + ((u64)v21 * 256ull)) * 4ull) + 3ull) < d_n) {
        const i64 v43 = (i64)(((u64)v21 * 1024ull) + ((u64)v23 * 4ull));
#line 3
        const float4 w44 = __ldg((const float4*)&p_x[v43]);
#line 3
        const float4 w48 = *(const float4*)&p_y[v43];
        const f32 v52 = __fmaf_rn(p_a, w44.x, w48.x);
        const f32 v53 = __fmaf_rn(p_a, w44.y, w48.y);
        const f32 v54 = __fmaf_rn(p_a, w44.z, w48.z);
        const f32 v55 = __fmaf_rn(p_a, w44.w, w48.w);
#line 3
        *(float4*)&p_y[v43] = float4{v52, v53, v54, v55};
    } else {
        const i64 v59 = (i64)(((u64)v21 * 1024ull) + ((u64)v23 * 4ull));
        const i64 v61 = least<i64>(d_n, (i64)((u64)v59 + 1024ull));
#line 1
        #pragma unroll 1
        for (i64 v62 = v59; v62 < v61; v62 += 1024ll) {
            const i64 v64 = least<i64>(d_n, (i64)((u64)v62 + 4ull));
            const bool v73 = (((0ll <= v62) & (v62 <= 2130706432ll)) & (0ll <= v64)) & (v64 <= 2130706432ll);
#line 1
            if (v73) {
                const i32 v74 = (i32)v62;
                const i32 v75 = (i32)v64;
#line 1
                #pragma unroll 1
                for (i32 v76 = v74; v76 < v75; v76 += 1) {
#line 3
                    const f32 v79 = __ldg(&p_x[v76]);
#line 3
                    const f32 v80 = p_y[v76];
#line 3
                    p_y[v76] = __fmaf_rn(p_a, v79, v80);
                }
            } else {
#line 1
                #pragma unroll 1
                for (i64 v82 = v62; v82 < v64; v82 += 1ll) {
#line 3
                    const f32 v84 = __ldg(&p_x[v82]);
#line 3
                    const f32 v85 = p_y[v82];
#line 3
                    p_y[v82] = __fmaf_rn(p_a, v84, v85);
                }
            }
        }
    }
}
#line 1 "saxpy.kern"
extern "C" __global__ void __launch_bounds__(256)
kern0_saxpy_general(const f32 p_a, const f32* __restrict__ p_x, f32* __restrict__ p_y, const i64 d_n, const Faults faults) {
    i32 fault = 0;
    const i64 v9 = (i64)(((((u64)blockIdx.y * 0x40000000ull) + (u64)blockIdx.x) * 256ull) + (u64)threadIdx.x);
#line 1
    if (v9 < d_n) {
        const bool v17 = (u64)v9 < (u64)d_n;
#line 3
        if (!v17 & (fault == 0)) fault = 1;
#line 3
        const f32 v19 = v17 ? __ldg(&p_x[v9]) : 0.0f;
#line 3
        const f32 v20 = v17 ? p_y[v9] : 0.0f;
#line 3
        if (v17) p_y[v9] = __fmaf_rn(p_a, v19, v20);
    }
#line 1
    if (fault == 0) return;
    switch (fault > 0 ? claim_report(faults, fault) : fault) {
        case -1: {
            faults.report[1] = (u64)(i64)(((((u64)blockIdx.y * 0x40000000ull) + (u64)blockIdx.x) * 256ull) + (u64)threadIdx.x);
            faults.report[7] = (u64)(i64)(((((u64)blockIdx.y * 0x40000000ull) + (u64)blockIdx.x) * 256ull) + (u64)threadIdx.x);
            faults.report[8] = (u64)d_n;
            send_report(faults, 0u);
            break;
        }
    }
}
