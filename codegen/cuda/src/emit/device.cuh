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

//: Items
// A value array, passed by value.
template <class T, int N> struct Items { T at[N]; };

//: wrapping_div
// The least value over -1 wraps.
template <class T, class Unsigned> __device__ __forceinline__ T wrapping_div(T a, T b) {
    return b == -1 ? (T)((Unsigned)0 - (Unsigned)a) : a / b;
}

//: wrapping_rem
template <class T> __device__ __forceinline__ T wrapping_rem(T a, T b) { return b == -1 ? 0 : a % b; }

//: wrapping_abs
template <class T, class Unsigned> __device__ __forceinline__ T wrapping_abs(T a) {
    return a < 0 ? (T)((Unsigned)0 - (Unsigned)a) : a;
}

//: low_half
// The empty `asm` keeps what is cut short from being computed in 16 bits, where CUDA 13.0 takes the `neg` and the `abs`
// of -32768 for 32768. It costs no instruction.
__device__ __forceinline__ u16 low_half(u32 a) {
    asm("" : "+r"(a));
    return (u16)a;
}

//: least
template <class T> __device__ __forceinline__ T least(T a, T b) { return b < a ? b : a; }

//: greatest
template <class T> __device__ __forceinline__ T greatest(T a, T b) { return a < b ? b : a; }

//: as_wrapped
// The same number, of which NVVM no longer knows that it is a sum. It costs no instruction.
__device__ __forceinline__ i32 as_wrapped(i32 a) {
    asm("" : "+r"(a));
    return a;
}

//: disguised
// The same word, but to `ptxas` another in each thread. It sees through an empty `asm`.
__device__ __forceinline__ u32 disguised(u32 word) {
    asm("prmt.b32 %0, %0, %1, 0x3210;" : "+r"(word) : "r"(threadIdx.x));
    return word;
}

//: unfused
// Keeps a minimum or a maximum from being fused with the next.
template <class T> __device__ __forceinline__ T unfused(T a) {
#if __CUDA_ARCH__ >= 900
    i64 wide = (i64)a;
    asm("" : "+l"(wide));
    return sizeof(T) == 8 ? (T)wide : (T)disguised((u32)a);
#else
    return a;
#endif
}

//: min_f32
// Unlike C's fminf, the instruction promises to put -0 below +0.
__device__ __forceinline__ f32 min_f32(f32 a, f32 b) {
    f32 result;
    asm("min.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
    return result;
}

//: max_f32
__device__ __forceinline__ f32 max_f32(f32 a, f32 b) {
    f32 result;
    asm("max.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
    return result;
}

//: min_f64
__device__ __forceinline__ f64 min_f64(f64 a, f64 b) {
    f64 result;
    asm("min.f64 %0, %1, %2;" : "=d"(result) : "d"(a), "d"(b));
    return result;
}

//: max_f64
__device__ __forceinline__ f64 max_f64(f64 a, f64 b) {
    f64 result;
    asm("max.f64 %0, %1, %2;" : "=d"(result) : "d"(a), "d"(b));
    return result;
}

//: fast_exp2
__device__ __forceinline__ f32 fast_exp2(f32 x) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

//: fast_exp
__device__ __forceinline__ f32 fast_exp(f32 x) { return fast_exp2(__fmul_rn(x, 1.442695f)); }

//: fast_log2
__device__ __forceinline__ f32 fast_log2(f32 x) {
    asm("lg2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

//: fast_log
__device__ __forceinline__ f32 fast_log(f32 x) { return __fmul_rn(fast_log2(x), 0.6931472f); }

//: fast_sin
__device__ __forceinline__ f32 fast_sin(f32 x) { return __sinf(x); }

//: fast_cos
__device__ __forceinline__ f32 fast_cos(f32 x) { return __cosf(x); }

//: fast_tanh
__device__ __forceinline__ f32 fast_tanh(f32 x) {
#if __CUDA_ARCH__ >= 750
    asm("tanh.approx.f32 %0, %0;" : "+f"(x));
    return x;
#else
    return tanhf(x);
#endif
}

//: fast_rsqrt
__device__ __forceinline__ f32 fast_rsqrt(f32 x) {
    asm("rsqrt.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

//: fast_div
__device__ __forceinline__ f32 fast_div(f32 a, f32 b) {
    asm("div.approx.ftz.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
}

//: zero_if_nan
// Conversions from f64, and to 64 bits, saturate but do not make 0 of a NaN.
template <class T> __device__ __forceinline__ T zero_if_nan(T x) { return x == x ? x : (T)0; }

//: i8_from_f32
__device__ __forceinline__ i32 i8_from_f32(f32 x) {
    i32 result;
    asm("cvt.rzi.s8.f32 %0, %1;" : "=r"(result) : "f"(x));
    return result;
}

//: f32_from_f16
__device__ __forceinline__ f32 f32_from_f16(f16 x) {
    f32 result;
    asm("cvt.f32.f16 %0, %1;" : "=f"(result) : "h"(x));
    return result;
}

//: f32_from_bf16
__device__ __forceinline__ f32 f32_from_bf16(bf16 x) { return __uint_as_float((u32)x << 16); }

//: f16_from_f32
__device__ __forceinline__ f16 f16_from_f32(f32 x) {
    f16 result;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(result) : "f"(x));
    return result;
}

//: f16_from_f64
__device__ __forceinline__ f16 f16_from_f64(f64 x) {
    f16 result;
    asm("cvt.rn.f16.f64 %0, %1;" : "=h"(result) : "d"(x));
    return result;
}

//: bf16_from_f32
// The instruction for a pair has several times the throughput of that for one.
__device__ __forceinline__ bf16 bf16_from_f32(f32 x) {
#if __CUDA_ARCH__ >= 800
    u32 result;
    asm("cvt.rn.bf16x2.f32 %0, 0f00000000, %1;" : "=r"(result) : "f"(x));
    return (bf16)result;
#else
    const u32 bits = __float_as_uint(x);
    return x == x ? (bf16)((bits + 0x7fffu + (bits >> 16 & 1u)) >> 16) : (bf16)0x7fff;
#endif
}

//: bf16_between
// An inexact value first goes to the odd f32 beside it, so that it is in effect rounded once.
__device__ __forceinline__ bf16 bf16_between(f32 below, f32 above) {
    return bf16_from_f32(__float_as_uint(below) & 1u ? below : above);
}

//: bf16_from_f64
__device__ __forceinline__ bf16 bf16_from_f64(f64 x) { return bf16_between(__double2float_rd(x), __double2float_ru(x)); }

//: bf16_from_i64
__device__ __forceinline__ bf16 bf16_from_i64(i64 x) { return bf16_between(__ll2float_rd(x), __ll2float_ru(x)); }

//: bf16_from_u64
__device__ __forceinline__ bf16 bf16_from_u64(u64 x) { return bf16_between(__ull2float_rd(x), __ull2float_ru(x)); }

//: f16_pair
__device__ __forceinline__ u32 f16_pair(f32 low, f32 high) {
#if __CUDA_ARCH__ >= 800
    u32 result;
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(result) : "f"(high), "f"(low));
    return result;
#else
    return (u32)f16_from_f32(low) | (u32)f16_from_f32(high) << 16;
#endif
}

//: bf16_pair
__device__ __forceinline__ u32 bf16_pair(f32 low, f32 high) {
#if __CUDA_ARCH__ >= 800
    u32 result;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(result) : "f"(high), "f"(low));
    return result;
#else
    return (u32)bf16_from_f32(low) | (u32)bf16_from_f32(high) << 16;
#endif
}

//: pack_halves
// A shift and an `|` will not do. Where the high half is 0, CUDA 13 then gives packed arithmetic garbage in its place.
__device__ __forceinline__ u32 pack_halves(u16 low, u16 high) {
    u32 result;
    asm("mov.b32 %0, {%1, %2};" : "=r"(result) : "h"(low), "h"(high));
    return result;
}

//: min_f16x2
__device__ __forceinline__ u32 min_f16x2(u32 a, u32 b) {
#if __CUDA_ARCH__ >= 800
    asm("min.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
    return a;
#else
    const f32 low = min_f32(f32_from_f16((f16)a), f32_from_f16((f16)b));
    return f16_pair(low, min_f32(f32_from_f16((f16)(a >> 16)), f32_from_f16((f16)(b >> 16))));
#endif
}

//: min_bf16x2
__device__ __forceinline__ u32 min_bf16x2(u32 a, u32 b) {
#if __CUDA_ARCH__ >= 800
    asm("min.bf16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
    return a;
#else
    const f32 low = min_f32(f32_from_bf16((bf16)a), f32_from_bf16((bf16)b));
    return bf16_pair(low, min_f32(f32_from_bf16((bf16)(a >> 16)), f32_from_bf16((bf16)(b >> 16))));
#endif
}

//: max_f16x2
__device__ __forceinline__ u32 max_f16x2(u32 a, u32 b) {
#if __CUDA_ARCH__ >= 800
    asm("max.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
    return a;
#else
    const f32 low = max_f32(f32_from_f16((f16)a), f32_from_f16((f16)b));
    return f16_pair(low, max_f32(f32_from_f16((f16)(a >> 16)), f32_from_f16((f16)(b >> 16))));
#endif
}

//: max_bf16x2
__device__ __forceinline__ u32 max_bf16x2(u32 a, u32 b) {
#if __CUDA_ARCH__ >= 800
    asm("max.bf16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
    return a;
#else
    const f32 low = max_f32(f32_from_bf16((bf16)a), f32_from_bf16((bf16)b));
    return bf16_pair(low, max_f32(f32_from_bf16((bf16)(a >> 16)), f32_from_bf16((bf16)(b >> 16))));
#endif
}

//: add_f16x2
__device__ __forceinline__ u32 add_f16x2(u32 a, u32 b) {
    asm("add.rn.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
    return a;
}

//: sub_f16x2
__device__ __forceinline__ u32 sub_f16x2(u32 a, u32 b) {
    asm("sub.rn.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
    return a;
}

//: mul_f16x2
__device__ __forceinline__ u32 mul_f16x2(u32 a, u32 b) {
    asm("mul.rn.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
    return a;
}

//: add_bf16x2
__device__ __forceinline__ u32 add_bf16x2(u32 a, u32 b) {
#if __CUDA_ARCH__ >= 900
    asm("add.rn.bf16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
    return a;
#else
    const f32 low = __fadd_rn(f32_from_bf16((bf16)a), f32_from_bf16((bf16)b));
    return bf16_pair(low, __fadd_rn(f32_from_bf16((bf16)(a >> 16)), f32_from_bf16((bf16)(b >> 16))));
#endif
}

//: sub_bf16x2
__device__ __forceinline__ u32 sub_bf16x2(u32 a, u32 b) {
#if __CUDA_ARCH__ >= 900
    asm("sub.rn.bf16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
    return a;
#else
    const f32 low = __fsub_rn(f32_from_bf16((bf16)a), f32_from_bf16((bf16)b));
    return bf16_pair(low, __fsub_rn(f32_from_bf16((bf16)(a >> 16)), f32_from_bf16((bf16)(b >> 16))));
#endif
}

//: mul_bf16x2
__device__ __forceinline__ u32 mul_bf16x2(u32 a, u32 b) {
#if __CUDA_ARCH__ >= 900
    asm("mul.rn.bf16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
    return a;
#else
    const f32 low = __fmul_rn(f32_from_bf16((bf16)a), f32_from_bf16((bf16)b));
    return bf16_pair(low, __fmul_rn(f32_from_bf16((bf16)(a >> 16)), f32_from_bf16((bf16)(b >> 16))));
#endif
}

//: pack_bytes
// The low byte of each argument.
__device__ __forceinline__ u32 pack_bytes(u32 a, u32 b, u32 c, u32 d) {
    return __byte_perm(__byte_perm(a, b, 0x40), __byte_perm(c, d, 0x40), 0x5410);
}

//: load_word
// Reads a word at once if it happens to be aligned, and else in parts.
template <class Word, class Part> __device__ __forceinline__ Word load_word(const void* at) {
    if ((u64)at % sizeof(Word) == 0) return *(const Word*)at;
    union { Word word; Part parts[sizeof(Word) / sizeof(Part)]; } both;
#pragma unroll
    for (u32 i = 0; i < sizeof(Word) / sizeof(Part); i++) both.parts[i] = ((const Part*)at)[i];
    return both.word;
}

//: load_fetching_line
// Reads 16 bytes, and has the cache fetch their whole line. Memory gives two halves of one more slowly.
template <class Word> __device__ __forceinline__ Word load_fetching_line(const Word* at) {
#if __CUDA_ARCH__ >= 750
    union { uint4 parts; Word word; } both;
    asm("ld.global.nc.L2::128B.v4.b32 {%0, %1, %2, %3}, [%4];"
        : "=r"(both.parts.x), "=r"(both.parts.y), "=r"(both.parts.z), "=r"(both.parts.w) : "l"(at));
    return both.word;
#else
    return __ldg(at);
#endif
}

//: store_word
template <class Word, class Part> __device__ __forceinline__ void store_word(void* at, Word word) {
    if ((u64)at % sizeof(Word) == 0) {
        *(Word*)at = word;
        return;
    }
    union { Word word; Part parts[sizeof(Word) / sizeof(Part)]; } both = {word};
#pragma unroll
    for (u32 i = 0; i < sizeof(Word) / sizeof(Part); i++) ((Part*)at)[i] = both.parts[i];
}

//: own_lane
__device__ __forceinline__ u32 own_lane() {
    u32 lane;
    asm("mov.u32 %0, %%laneid;" : "=r"(lane));
    return lane;
}

//: one_of
// An item at a place that is not a constant, with all of them kept in registers.
template <class T, int N> __device__ __forceinline__ T one_of(const T (&items)[N], u32 at) {
    T item = items[0];
#pragma unroll
    for (int i = 1; i < N; i++) item = at == i ? items[i] : item;
    return item;
}

//: load_across_warp
// Loads each thread's N neighbouring words, where N is a power of two. An instruction takes a cycle for each line that it
// touches, so N lanes read one's words at a time, and then exchange them: lane j reads word j ^ k of lane k.
template <class Word, int N, bool IS_INPUT, class T, class Index>
__device__ __forceinline__ Items<Word, N> load_across_warp(const T* array, Index index, i64 offset) {
    const u32 all = 0xffffffffu;
    const auto load = [=](Index first, u32 word) {
        const uint4* const at = (const uint4*)(array + first + offset) + word;
        return IS_INPUT ? load_fetching_line(at) : *at;
    };
    union { uint4 words[N]; u32 parts[N][4]; Items<Word, N> items; } got;
    if (__activemask() != all) {
#pragma unroll
        for (int k = 0; k < N; k++) got.words[k] = load(index, k);
        return got.items;
    }
    const u32 j = own_lane() % N;
    // The barriers keep these loads in order with each thread's own stores to the same places.
    if (!IS_INPUT) __syncwarp();
#pragma unroll
    for (int k = 0; k < N; k++) got.words[k] = load(__shfl_sync(all, index, k, N), j ^ k);
    if (!IS_INPUT) __syncwarp();
#pragma unroll
    for (int i = 0; i < 4; i++) {
        // Each word moves to the place of its number, which says how far away its owner is.
#pragma unroll
        for (int bit = 1; bit < N; bit *= 2)
#pragma unroll
            for (int k = 0; k < N; k++) {
                if (k & bit) continue;
                const u32 low = got.parts[k][i], high = got.parts[k | bit][i];
                got.parts[k][i] = j & bit ? high : low;
                got.parts[k | bit][i] = j & bit ? low : high;
            }
#pragma unroll
        for (int w = 1; w < N; w++) got.parts[w][i] = __shfl_xor_sync(all, got.parts[w][i], w);
    }
    return got.items;
}

//: store_across_warp
// Stores each thread's N neighbouring words. An instruction whose lanes leave gaps costs as much as if they did not, so
// a whole warp exchanges them first: word w of lane s goes out as number N s + w, with 32 in each instruction.
template <class T, class Index, class Word, int N>
__device__ __forceinline__ void store_across_warp(T* array, Index index, i64 offset, Items<Word, N> words) {
    const u32 all = 0xffffffffu;
    if (__activemask() != all) {
#pragma unroll
        for (int w = 0; w < N; w++) ((Word*)(array + index + offset))[w] = words.at[w];
        return;
    }
    const u32 lane = own_lane();
    u32 sent[4][N], got[4][N], sender[N] = {};
    // In round r, lane s sends its word r + turn(s), so that no two send to the same lane.
    const auto turn = [](u32 s) { return s * (N & -N) / 32; };
    const auto round = [=](u32 number) { return (number % N + N - turn(number / N)) % N; };
#pragma unroll
    for (int k = 0; k < N; k++) {
        const union { Word word; u32 parts[4]; } both = {words.at[k]};
#pragma unroll
        for (int i = 0; i < 4; i++) sent[i][k] = both.parts[i];
#pragma unroll
        for (int r = 0; r < N; r++) sender[r] = round(32 * k + lane) == r ? (32 * k + lane) / N : sender[r];
    }
    // The barriers keep these stores in order with each thread's own accesses of the same places.
    __syncwarp();
#pragma unroll
    for (int r = 0; r < N; r++)
#pragma unroll
        for (int i = 0; i < 4; i++) got[i][r] = __shfl_sync(all, one_of(sent[i], (r + turn(lane)) % N), sender[r]);
#pragma unroll
    for (int k = 0; k < N; k++) {
        const u32 number = 32 * k + lane, r = round(number);
        uint4* const run = (uint4*)(array + __shfl_sync(all, index, number / N) + offset);
        run[number % N] = uint4{one_of(got[0], r), one_of(got[1], r), one_of(got[2], r), one_of(got[3], r)};
    }
    __syncwarp();
}

//: acquire_u32
__device__ __forceinline__ u32 acquire_u32(const u32* at) {
    u32 result;
    asm volatile("ld.acquire.gpu.b32 %0, [%1];" : "=r"(result) : "l"(at) : "memory");
    return result;
}

//: acquire_u64
__device__ __forceinline__ u64 acquire_u64(const u64* at) {
    u64 result;
    asm volatile("ld.acquire.gpu.b64 %0, [%1];" : "=l"(result) : "l"(at) : "memory");
    return result;
}

//: release_u32
__device__ __forceinline__ void release_u32(u32* at, u32 value) {
    asm volatile("st.release.gpu.b32 [%0], %1;" : : "l"(at), "r"(value) : "memory");
}

//: release_u64
__device__ __forceinline__ void release_u64(u64* at, u64 value) {
    asm volatile("st.release.gpu.b64 [%0], %1;" : : "l"(at), "l"(value) : "memory");
}

//: fence_device
__device__ __forceinline__ void fence_device() { asm volatile("fence.sc.gpu;" : : : "memory"); }

//: warp_sum
template <class T> __device__ __forceinline__ T warp_sum(T x) {
#if __CUDA_ARCH__ >= 800
    return __reduce_add_sync(0xffffffffu, x);
#else
    for (int half = 1; half < 32; half *= 2) x = (T)((u32)x + (u32)__shfl_xor_sync(0xffffffffu, x, half));
    return x;
#endif
}

//: warp_min
template <class T> __device__ __forceinline__ T warp_min(T x) {
#if __CUDA_ARCH__ >= 800
    return __reduce_min_sync(0xffffffffu, x);
#else
    for (int half = 1; half < 32; half *= 2) x = least(x, __shfl_xor_sync(0xffffffffu, x, half));
    return x;
#endif
}

//: warp_max
template <class T> __device__ __forceinline__ T warp_max(T x) {
#if __CUDA_ARCH__ >= 800
    return __reduce_max_sync(0xffffffffu, x);
#else
    for (int half = 1; half < 32; half *= 2) x = greatest(x, __shfl_xor_sync(0xffffffffu, x, half));
    return x;
#endif
}

//: warp_match_byte
// The lanes whose low byte is this one's. Written in C, it takes twice the instructions.
template <class T> __device__ __forceinline__ T warp_match_byte(T x) {
    u32 peers = 0xffffffffu, votes;
#pragma unroll
    for (int bit = 0; bit < 8; bit++) {
        asm volatile("{ .reg .pred p; and.b32 %0, %1, %2; setp.ne.u32 p, %0, 0; vote.sync.ballot.b32 %0, p, -1; @!p not.b32 %0, %0; }"
                     : "=r"(votes) : "r"(x), "r"(1 << bit));
        peers &= votes;
    }
    return peers;
}

//: atomic_update
// An atomic update that the hardware lacks. One that changes nothing only reads.
template <class Bits, class Update> __device__ __forceinline__ Bits atomic_update(Bits* at, Update update) {
    Bits old = *(volatile Bits*)at;
    for (Bits next = update(old); next != old; next = update(old)) {
        const Bits seen = atomicCAS(at, old, next);
        if (seen == old) break;
        old = seen;
    }
    return old;
}

//: atomic_min_f32
__device__ __forceinline__ u32 atomic_min_f32(u32* at, f32 x) {
    return atomic_update(at, [=](u32 old) { return __float_as_uint(min_f32(__uint_as_float(old), x)); });
}

//: atomic_max_f32
__device__ __forceinline__ u32 atomic_max_f32(u32* at, f32 x) {
    return atomic_update(at, [=](u32 old) { return __float_as_uint(max_f32(__uint_as_float(old), x)); });
}

//: atomic_min_f64
__device__ __forceinline__ u64 atomic_min_f64(u64* at, f64 x) {
    return atomic_update(at, [=](u64 old) { return (u64)__double_as_longlong(min_f64(__longlong_as_double((i64)old), x)); });
}

//: atomic_max_f64
__device__ __forceinline__ u64 atomic_max_f64(u64* at, f64 x) {
    return atomic_update(at, [=](u64 old) { return (u64)__double_as_longlong(max_f64(__longlong_as_double((i64)old), x)); });
}

//: atomic_add_f16
__device__ __forceinline__ f16 atomic_add_f16(f16* at, f16 x) {
    asm volatile("atom.add.noftz.f16 %0, [%1], %0;" : "+h"(x) : "l"(at) : "memory");
    return x;
}

//: atomic_add_bf16
__device__ __forceinline__ bf16 atomic_add_bf16(bf16* at, bf16 x) {
#if __CUDA_ARCH__ >= 900
    asm volatile("atom.add.noftz.bf16 %0, [%1], %0;" : "+h"(x) : "l"(at) : "memory");
    return x;
#else
    return atomic_update(at, [=](bf16 old) { return bf16_from_f32(__fadd_rn(f32_from_bf16(old), f32_from_bf16(x))); });
#endif
}

//: add_word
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

//: own_index
// The same index, but one that `ptxas` cannot take to be the same in all of a warp. It would join their atomics, though
// threads that once went apart may meet in different iterations of a loop.
template <class T> __device__ __forceinline__ T own_index(T index) {
    return (T)((u64)index >> 32 << 32 | disguised((u32)index));
}

//: warp_meets_at
// Whether a whole warp is here with one address.
__device__ __forceinline__ bool warp_meets_at(const void* at) {
    int is_one_place = 0;
    if (__activemask() == 0xffffffffu) __match_all_sync(0xffffffffu, (u64)at, &is_one_place);
    return is_one_place;
}

//: add_in_warp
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

//: reserve_in_warp
// Adds, and gives the old value. Where a whole warp does so at one place, its last thread adds for all. `ptxas` joins such
// additions too, but only if all of them are allowed.
template <class T> __device__ __forceinline__ T reserve_in_warp(T* at, T amount, bool is_allowed) {
    const u32 all = 0xffffffffu;
    if (!warp_meets_at(at)) return is_allowed ? atomicAdd(at, amount) : 0;
    if (!__any_sync(all, is_allowed)) return 0;
    const u32 lane = own_lane();
    T through = is_allowed ? amount : 0, start = 0;
#pragma unroll
    for (u32 distance = 1; distance < 32; distance *= 2) {
        const T before = __shfl_up_sync(all, through, distance);
        through += lane >= distance ? before : 0;
    }
    // The barriers keep the addition in order with each thread's own accesses.
    __syncwarp();
    if (lane == 31) start = atomicAdd(at, through);
    __syncwarp();
    start = __shfl_sync(all, start, 31);
    return is_allowed ? start + through - amount : 0;
}

//: add_across_warp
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

//: add_pairs_f16
template <int N> __device__ __forceinline__ void add_pairs_f16(f16* at, const u32 (&pairs)[N]) {
#if __CUDA_ARCH__ >= 900 && __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1201
    if (N == 4)
        asm volatile("red.global.add.noftz.v4.f16x2 [%0], {%1, %2, %3, %4};" ::"l"(__cvta_generic_to_global(at)),
                     "r"(pairs[0]), "r"(pairs[1 % N]), "r"(pairs[2 % N]), "r"(pairs[3 % N]) : "memory");
    else
        for (int i = 0; i < N; i++) asm volatile("red.add.noftz.f16x2 [%0], %1;" ::"l"(at + 2 * i), "r"(pairs[i]) : "memory");
#else
    for (int i = 0; i < N; i++) asm volatile("red.add.noftz.f16x2 [%0], %1;" ::"l"(at + 2 * i), "r"(pairs[i]) : "memory");
#endif
}

//: add_pairs_bf16
template <int N> __device__ __forceinline__ void add_pairs_bf16(bf16* at, const u32 (&pairs)[N]) {
#if __CUDA_ARCH__ >= 900 && __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1201
    if (N == 4)
        asm volatile("red.global.add.noftz.v4.bf16x2 [%0], {%1, %2, %3, %4};" ::"l"(__cvta_generic_to_global(at)),
                     "r"(pairs[0]), "r"(pairs[1 % N]), "r"(pairs[2 % N]), "r"(pairs[3 % N]) : "memory");
    else
        for (int i = 0; i < N; i++) asm volatile("red.add.noftz.bf16x2 [%0], %1;" ::"l"(at + 2 * i), "r"(pairs[i]) : "memory");
#else
    for (int i = 0; i < 2 * N; i++) atomic_add_bf16(at + i, (bf16)(pairs[i / 2] >> i % 2 * 16));
#endif
}

//: Faults
// The way back to the host for a fault. The first thread to fail sets `claimed`, and then alone writes `report`.
struct Faults {
    u32* claimed;
    volatile u64* report;
    u64 tag;
};

//: claim_report
// A thread's `fault` is 0 until a check fails, and then that check's number. Claiming negates the number if this
// thread is the first, and otherwise replaces it with one that no check has.
__device__ __forceinline__ i32 claim_report(const Faults& faults, i32 fault) {
    return atomicCAS(faults.claimed, 0u, 1u) == 0u ? -fault : -0x7fffffff;
}

//: anyone_failed
__device__ __forceinline__ bool anyone_failed(const Faults& faults) { return *(volatile u32*)faults.claimed != 0u; }

//: send_report
// The host reads the rest of the report once its first word is set.
__device__ __forceinline__ void send_report(const Faults& faults, u32 site) {
    __threadfence_system();
    faults.report[0] = faults.tag << 32 | (site + 1u);
}

//: Lines
// The way back to the host for `print`: a ring of lines, which the host empties while the kernel runs.
struct Lines {
    u64* begun;
    volatile u64* ring;  // How many lines the host has read, and then the slots.
    u64 slots;
};

//: send_line
template <int SlotWords, int N> __device__ __noinline__ void send_line(Lines lines, u32 site, Items<u64, N> values) {
    if (lines.slots == 0) return;
    const u64 line = atomicAdd(lines.begun, 1ull);
    while (line - lines.ring[0] >= lines.slots) __nanosleep(100000);
    volatile u64* const slot = lines.ring + 1 + line % lines.slots * SlotWords;
    for (int i = 0; i < N; i++) slot[1 + i] = values.at[i];
    __threadfence_system();
    slot[0] = site + 1ull;
}
