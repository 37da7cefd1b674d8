
//: TensorMap
// What the copy engine knows of an array. The launcher makes it on Hopper, and no other GPU reads it.
struct alignas(64) TensorMap { u64 words[16]; };

//: publish
// Lets the copy engine and the tensor cores see this thread's stores to shared memory.
__device__ __forceinline__ void publish() {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
#endif
}

//: init_slots
// A slot has 32 bytes: the barrier that says it is full, the one that says it is empty, and its last fill's parity.
template <int SLOTS, int THREADS> __device__ __forceinline__ void init_slots(u32 slots) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
    const u32 writers = 1;
#else
    const u32 writers = THREADS;
#endif
    for (u32 slot = slots + 32 * threadIdx.x; slot < slots + 32 * SLOTS; slot += 32 * THREADS)
        asm volatile("mbarrier.init.shared.b64 [%0], %1; mbarrier.init.shared.b64 [%0 + 8], %2; st.shared.u32 [%0 + 16], 1;"
                     ::"r"(slot), "r"(writers), "r"(THREADS / 32) : "memory");
    publish();
}

//: await_phase
// A new barrier counts a phase of parity 1 as over.
__device__ __forceinline__ void await_phase(u32 barrier, u32 parity) {
#ifdef KERN_BOUND_WAITS
    const i64 start = clock64();
#endif
    for (u32 over = 0; !over;) {
#if __CUDA_ARCH__ >= 900
        asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
                     : "=r"(over) : "r"(barrier), "r"(parity) : "memory");
#else
        asm volatile("{ .reg .pred p; mbarrier.test_wait.parity.shared.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
                     : "=r"(over) : "r"(barrier), "r"(parity) : "memory");
#endif
#ifdef KERN_BOUND_WAITS
        if (!over && clock64() - start > 4000000000) __trap();
#endif
    }
}

//: await_slot
template <u32 SLOTS> __device__ __forceinline__ void await_slot(u32 ring, u32 turn) {
    await_phase(ring + turn % SLOTS * 32, turn / SLOTS % 2);
}

//: release_slot
template <u32 SLOTS> __device__ __forceinline__ void release_slot(u32 ring, u32 turn) {
    __syncwarp();
    if (threadIdx.x % 32 == 0)
        asm volatile("{ .reg .b64 state; mbarrier.arrive.shared.b64 state, [%0 + 8]; }" ::"r"(ring + turn % SLOTS * 32) : "memory");
}

//: drain_slots
// A block that leaves early must not end before its copies, since the next one gets its shared memory.
template <int SLOTS> __device__ __forceinline__ void drain_slots(u32 slots) {
    for (u32 slot = slots; slot < slots + 32 * SLOTS; slot += 32) {
        u32 parity;
        asm volatile("ld.shared.u32 %0, [%1 + 16];" : "=r"(parity) : "r"(slot) : "memory");
        await_phase(slot, parity);
    }
}

//: panel_offset
// Where a byte of a row lies, among panels of ROWS rows.
template <u32 ROWS> __device__ __forceinline__ u32 panel_offset(u32 row, u32 byte) {
    return byte / 128 * (ROWS * 128) + row * 128 + (byte % 128 ^ row % 8 * 16);
}

//: fill_slot
// Starts the copy of a tile from `row` and `column` of a matrix, with zeros past its edges.
//
// On Hopper one thread asks the copy engine. Its map has 2^30 rows, so the matrix is placed to end where they do, and two
// further axes move the address back there: one in steps of 16 bytes, and one that wraps it around 2^64.
template <u32 SLOTS, u32 ROWS, u32 PANEL_ROWS, u32 PANELS, u32 THREADS, class T>
__device__ __forceinline__ void fill_slot(const TensorMap& map, const T* array, u32 ring, u32 turn, u32 warp, u32 to,
                                          i64 start, i64 pitch, i32 rows, i32 columns, i32 row, i32 column) {
    const u32 slot = ring + turn % SLOTS * 32, parity = turn / SLOTS % 2;
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
    if (warp != 0) return;
    await_phase(slot + 8, parity ^ 1);
    u32 is_elected;
    asm volatile("{ .reg .pred p; elect.sync _|p, -1; selp.u32 %0, 1, 0, p; }" : "=r"(is_elected));
    if (!is_elected) return;
    asm volatile("st.shared.u32 [%0 + 16], %1; mbarrier.arrive.expect_tx.shared.b64 _, [%0], %2;"
                 ::"r"(slot), "r"(parity), "r"(ROWS * PANELS * 128) : "memory");
    const i32 end = (i32)((u64)(start + rows * pitch) * sizeof(T) / 16);
#pragma unroll
    for (u32 panel = 0; panel < PANELS; panel++)
        asm volatile("cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3, %4, %5}], [%6];"
                     ::"r"(to + panel * PANEL_ROWS * 128), "l"(&map), "r"(column + (i32)(panel * 128 / sizeof(T))),
                       "r"((1 << 30) - rows + row), "r"(end), "r"(1 << 30), "r"(slot) : "memory");
#else
    await_phase(slot + 8, parity ^ 1);
#pragma unroll
    for (u32 first = 0; first < ROWS * PANELS * 8; first += THREADS) {
        const u32 word = first + threadIdx.x, down = word / (PANELS * 8), byte = word % (PANELS * 8) * 16;
        const i32 across = column + (i32)(byte / sizeof(T)), left = row + (i32)down < rows ? columns - across : 0;
        const u32 bytes = left > 0 ? (left < 16 / (i32)sizeof(T) ? left * sizeof(T) : 16) : 0;
        if (down < ROWS)
            asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to + panel_offset<PANEL_ROWS>(down, byte)),
                         "l"(bytes ? array + (start + (row + (i32)down) * pitch + across) : array), "r"(bytes) : "memory");
    }
    if (threadIdx.x == 0) asm volatile("st.shared.u32 [%0 + 16], %1;" ::"r"(slot), "r"(parity) : "memory");
    asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(slot) : "memory");
#endif
}

//: descriptor
// How `wgmma` finds 32 bytes of `k` from `byte` on: their address, the distances between panels and between groups of
// eight rows, all in units of 16 bytes, and the swizzle of 128.
template <u32 ROWS, bool K_DOWN> __device__ __forceinline__ u64 descriptor(u32 tile, u32 byte) {
    const u32 offset = K_DOWN ? byte * 64 : byte / 128 * (ROWS * 128) + byte % 128;
    return (tile >> 4 & 0x3fff) + (offset >> 4) + ((ROWS * 8 & 0x3fff) << 16) | (u64)64 << 32 | (u64)1 << 62;
}

//: pin
// A fence or a wait names no register, so without this the compiler could move uses of them across it.
template <class T, int N> __device__ __forceinline__ void pin(T (&registers)[N]) {
#pragma unroll
    for (int i = 0; i < N; i++) {
        if constexpr ((T)0.5 != 0) asm volatile("" : "+f"(registers[i])::"memory");
        else asm volatile("" : "+r"(registers[i])::"memory");
    }
}

//: await_sums
template <class T, int N> __device__ __forceinline__ void await_sums(T (&sums)[N]) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
    asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
    pin(sums);
#endif
}

//: move_apart
// For sums that start from a part of other sums. If their registers overlapped, ptxas would serialise the instructions.
template <class T, int N> __device__ __forceinline__ void move_apart(T (&registers)[N]) {
#pragma unroll
    for (int i = 0; i < N; i++) {
        asm volatile("prmt.b32 %0, %0, %1, 0x3210;" : "+r"(*(u32*)&registers[i]) : "r"(threadIdx.x) : "memory");
    }
}

//: leave_unset
// For sums that the first instruction overwrites.
template <class T, int N> __device__ __forceinline__ void leave_unset(T (&registers)[N]) {
#pragma unroll
    for (int i = 0; i < N; i++) {
        if constexpr ((T)0.5 != 0) asm volatile("" : "=f"(registers[i]));
        else asm volatile("" : "=r"(registers[i]));
    }
}

//: load_fragment
// Four blocks of 8 lines by 16 bytes of `k`. Each eight lanes give the place of one.
template <u32 ROWS, bool K_DOWN> __device__ __forceinline__ void load_fragment(u32* to, u32 tile, u32 line, u32 byte) {
    if (K_DOWN)
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                     : "r"(tile + panel_offset<ROWS>(byte / 2 + threadIdx.x % 8, line * 2)) : "memory");
    else
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                     : "r"(tile + panel_offset<ROWS>(line + threadIdx.x % 8, byte)) : "memory");
}

//: widen_float8
// Two of a word's four 8-bit floats, as `f16`s.
template <int FRACTION> __device__ __forceinline__ u32 widen_float8(u32 word, int pair) {
    u32 halves = __byte_perm(word, 0, pair ? 0x3424 : 0x1404);
    if (FRACTION == 2) return halves;
    const u32 size = (halves & 0x7f007f00) >> 1, nan = size + 0x00800080 & 0x40004000;
    asm("mul.rn.f16x2 %0, %1, %2;" : "=r"(halves) : "r"(size | nan | halves & 0x80008000), "r"(0x5c005c00));
    return halves;
}

//: mma_step
// 16 by 8 sums of 32 bytes of `k`. A and B are the bits of each side's fraction, or 0 for `i8`.
template <int A, int B, class T> __device__ __forceinline__ void mma_step(T* d, const u32* a, const u32* b) {
    if constexpr (A == 0)
        asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
            : "+r"(d[0]), "+r"(d[1]), "+r"(d[2]), "+r"(d[3]) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
    else if constexpr (A == 7)
        asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
            : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
    else if constexpr (A == 10)
        asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
            : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
    else
#pragma unroll
        for (int pair = 0; pair < 2; pair++) {
            const u32 left[] = {widen_float8<A>(a[0], pair), widen_float8<A>(a[1], pair), widen_float8<A>(a[2], pair), widen_float8<A>(a[3], pair)};
            const u32 right[] = {widen_float8<B>(b[0], pair), widen_float8<B>(b[1], pair)};
            mma_step<10, 10>(d, left, right);
        }
}

//: multiply_by_warps
// What a run of `wgmma` does, by each warp for its 16 rows. With no A_ROWS, the left side is `held` in registers.
template <int A, int B, u32 K_BYTES, u32 A_ROWS, bool A_DOWN, u32 B_ROWS, bool B_DOWN, class T, int COUNT>
__device__ __forceinline__ void multiply_by_warps(T (&d)[COUNT], const u32* held, u32 a, u32 b) {
    const u32 odd = threadIdx.x / 8 % 2, upper = threadIdx.x / 16 % 2;
#pragma unroll
    for (u32 byte = 0; byte < K_BYTES; byte += 32) {
        u32 left[4], right[4];
        if constexpr (A_ROWS > 0) load_fragment<A_ROWS, A_DOWN>(left, a, threadIdx.x / 32 % 4 * 16 + odd * 8, byte + upper * 16);
#pragma unroll
        for (int i = 0; i < COUNT; i += 4) {
            if (i % 8 == 0) load_fragment<B_ROWS, B_DOWN>(right, b, 2 * i + upper * 8, byte + odd * 16);
            mma_step<A, B>(d + i, A_ROWS > 0 ? left : held + byte / 8, right + i % 8 / 2);
        }
    }
}
