#include <math.h>
#include <sched.h>
#include <stdbool.h>
#include <stdint.h>

#if defined(__FAST_MATH__) || __FINITE_MATH_ONLY__
#error "Kern's kernels need exact floats: compile this file without -ffast-math"
#endif

/* Keeps from the compiler what it knows of a value, in this kind of register. */
#define KERN_HIDDEN(kind, ...) __extension__({ __auto_type hidden = __VA_ARGS__; __asm__("" : "+" kind(hidden)); hidden; })

/* A product and a sum are fused only where the kernel says so. */
#ifdef __clang__
#pragma clang fp contract(off)
#define KERN_TARGET(features, bits) __attribute__((target(features), min_vector_width(bits)))
/* Clang 23 gets a shuffle wrong if only its first 128 bits are used, and swaps the zeros of a minimum or a maximum if
 * it knows too much of the operands. This hides both. */
#define KERN_OPAQUE(...) KERN_HIDDEN("v", __VA_ARGS__)
#define KERN_MASK(...) __VA_ARGS__
#define KERN_SHUFFLE(Picks, a, b, ...) KERN_OPAQUE(__builtin_shufflevector(a, b, __VA_ARGS__))
#else
#define KERN_TARGET(features, bits) __attribute__((target(features), optimize("fp-contract=off")))
#define KERN_OPAQUE(...) __VA_ARGS__
/* GCC 12 may spill a comparison's 16 bits, and load 32. */
#define KERN_MASK(...) KERN_HIDDEN("k", __VA_ARGS__)
#define KERN_SHUFFLE(Picks, a, b, ...) __builtin_shuffle(a, b, (Picks){__VA_ARGS__})
#endif

#define KERN_NEARLY_ALWAYS(condition, value) __builtin_expect_with_probability(condition, value, 0.999)
/* GCC would add the offset as an integer, and then keep each sum in a register of its own. */
#define KERN_AT(address, offset) __extension__({ char* base = (char*)(address); (void*)(base + (offset)); })
#define KERN_BITCAST(From, To, value) ((union { From from; To to; }){value}.to)
/* The processor's minimum or maximum of scalars. Written in C, it may become a branch that nothing can predict. */
#define KERN_SCALAR(F, instruction, a, b) \
    __extension__({ F result; __asm__(instruction " %2, %1, %0" : "=v"(result) : "v"(a), "v"(b)); result; })
/* That is Kern's too, unless the floats are equal or NaN. */
#define KERN_EXTREME(F, U, a, b, usual, join) \
    (KERN_NEARLY_ALWAYS(__builtin_islessgreater(a, b), 1) ? usual \
     : a != a ? b : b != b ? a : KERN_BITCAST(U, F, KERN_BITCAST(F, U, a) join KERN_BITCAST(F, U, b)))

/* Each type has a twin for memory, which may lie anywhere and be any other type too. */
#define KERN_TYPE(name, ...) typedef __VA_ARGS__ name; typedef name in_##name __attribute__((aligned(1), may_alias));
#define KERN_VECTOR(name, item, count) KERN_TYPE(name##x##count, item __attribute__((vector_size(count * sizeof(item)))))
#define KERN_TYPES(name, item, a, b, c) \
    KERN_TYPE(name, item) KERN_VECTOR(name, item, a) KERN_VECTOR(name, item, b) KERN_VECTOR(name, item, c)
KERN_TYPE(i8, int8_t)
KERN_TYPE(u8, uint8_t)
KERN_TYPE(i16, int16_t)
KERN_TYPE(u16, uint16_t)
KERN_TYPES(i32, int32_t, 4, 8, 16)
KERN_TYPES(u32, uint32_t, 4, 8, 16)
KERN_TYPES(f32, float, 4, 8, 16)
KERN_TYPES(i64, int64_t, 2, 4, 8)
KERN_TYPES(u64, uint64_t, 2, 4, 8)
KERN_TYPES(f64, double, 2, 4, 8)
__extension__ typedef __int128 i128;
__extension__ typedef unsigned __int128 u128;

__attribute__((unused)) static inline u64 kern_reverse_bits(u64 x) {
    x = (x >> 1 & 0x5555555555555555u) | (x & 0x5555555555555555u) << 1;
    x = (x >> 2 & 0x3333333333333333u) | (x & 0x3333333333333333u) << 2;
    return __builtin_bswap64((x >> 4 & 0x0f0f0f0f0f0f0f0fu) | (x & 0x0f0f0f0f0f0f0f0fu) << 4);
}
