#include <math.h>

/* A host function keeps each scalar as its bits, with zeros above them. These have the meaning of `kern_ir::arith`. */

KERN_HELPER inline int64_t kern_signed(uint64_t bits, int width) {
    return (int64_t)(bits << (64 - width)) >> (64 - width);
}

/* Each result goes through a `volatile`, so that no compiler fuses two roundings into one. */
KERN_HELPER inline uint64_t kern_to_f64(double value) {
    volatile double kept = value;
    const double rounded = kept;
    return kern_word(&rounded, 8);
}

KERN_HELPER inline uint64_t kern_to_f32(double value) {
    volatile float kept = (float)value;
    const float rounded = kept;
    return kern_word(&rounded, 4);
}

/* Rounds to a 16-bit float that has so many bits after its point. */
KERN_HELPER uint64_t kern_to_half(double value, int places) {
    const int bias = (1 << (14 - places)) - 1;
    const uint64_t sign = kern_to_f64(value) >> 63 << 15, infinity = (uint64_t)(2 * bias + 1) << places;
    if (isnan(value)) return sign | infinity | (uint64_t)1 << (places - 1);
    if (isinf(value)) return sign | infinity;
    int exponent = value == 0 ? 1 - bias : ilogb(value);
    if (exponent < 1 - bias) exponent = 1 - bias;
    const uint64_t bits = ((uint64_t)(exponent + bias - 1) << places) + (uint64_t)rint(ldexp(fabs(value), places - exponent));
    return sign | (bits < infinity ? bits : infinity);
}

KERN_HELPER inline uint64_t kern_to_f16(double value) { return kern_to_half(value, 10); }
KERN_HELPER inline uint64_t kern_to_bf16(double value) { return kern_to_half(value, 7); }

/* An integer as a `double` that rounds to any narrower float as the integer would. */
KERN_HELPER inline double kern_sticky(kern_term value) {
    uint64_t size = (uint64_t)(value < 0 ? -value : value);
    if (size >> 53) size = (size | ((size & 0x7ff) ? 0x800 : 0)) & ~(uint64_t)0x7ff;
    return value < 0 ? -(double)size : (double)size;
}

KERN_HELPER inline uint64_t kern_saturate(double value, int width, bool is_signed) {
    const kern_term least = is_signed ? -KERN_BIT(width - 1) : 0, past = least + KERN_BIT(width);
    return (uint64_t)(isnan(value) ? 0 : value <= (double)least ? least : value >= (double)past ? past - 1 : (kern_term)value);
}

/* It ignores NaN, and takes -0 as less than +0. */
KERN_HELPER inline double kern_extreme(double a, double b, bool is_max) {
    if (isnan(a) || isnan(b)) return isnan(a) ? b : a;
    return (a < b || (a == b && signbit(a))) != is_max ? a : b;
}

KERN_HELPER inline uint64_t kern_reverse(uint64_t bits, int width) {
    uint64_t reversed = 0;
    for (int i = 0; i < width; i++) reversed = reversed << 1 | (bits >> i & 1);
    return reversed;
}
