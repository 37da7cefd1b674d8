#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef __cplusplus
#define KERN_API extern "C"
#define KERN_THREAD_LOCAL thread_local
#else
#define KERN_API
#define KERN_THREAD_LOCAL _Thread_local
#endif
#define KERN_HELPER __attribute__((unused)) static
#define KERN_WEAK __attribute__((weak))

/* Text in a buffer of a fixed size. What does not fit is dropped. */
typedef struct {
    char* data;
    size_t length, size;
} kern_text;

KERN_HELPER void kern_put(kern_text* text, const char* more, size_t length) {
    size_t room = text->size - 1 - text->length;
    if (length > room) length = room;
    memcpy(text->data + text->length, more, length);
    text->length += length;
    text->data[text->length] = 0;
}

__attribute__((format(printf, 2, 3))) KERN_HELPER void kern_say(kern_text* text, const char* format, ...) {
    size_t room = text->size - 1 - text->length;
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(text->data + text->length, room + 1, format, arguments);
    va_end(arguments);
    if (length > 0) text->length += (size_t)length < room ? (size_t)length : room;
}

/* A float as Kern prints it: with `places` decimals if that is not negative, and else with `digits` digits.
   1000 more places ask for an exponent. */
KERN_HELPER void kern_say_float(kern_text* text, double value, int digits, int places) {
    uint64_t bits;
    memcpy(&bits, &value, 8);
    if ((bits << 1) > (UINT64_C(0x7ff) << 53)) kern_put(text, "nan", 3);
    else if (places >= 1000) kern_say(text, "%.*e", places - 1000, value);
    else if (places >= 0) kern_say(text, "%.*f", places, value);
    else kern_say(text, "%.*g", digits, value);
}

KERN_HELPER double kern_from_f64(uint64_t bits) {
    double value;
    memcpy(&value, &bits, 8);
    return value;
}

KERN_HELPER double kern_from_f32(uint64_t bits) {
    uint32_t word = (uint32_t)bits;
    float value;
    memcpy(&value, &word, 4);
    return (double)value;
}

KERN_HELPER double kern_from_bf16(uint64_t bits) { return kern_from_f32(bits << 16); }

KERN_HELPER double kern_from_f16(uint64_t bits) {
    uint64_t exponent = (bits >> 10) & 31, fraction = bits & 1023;
    double size = exponent == 0 ? (double)fraction / 16777216.0
                                : kern_from_f64((exponent == 31 ? 2047 : exponent + 1008) << 52 | fraction << 42);
    return bits & 0x8000 ? -size : size;
}

/* `5` or `(5, 2)`, without the zeros at the end if `trim`. */
KERN_HELPER void kern_say_tuple(kern_text* text, const int64_t* items, int count, bool trim) {
    while (trim && count > 1 && items[count - 1] == 0) count--;
    for (int i = 0; i < count; i++) kern_say(text, "%s%lld", i ? ", " : count > 1 ? "(" : "", (long long)items[i]);
    if (count > 1) kern_put(text, ")", 1);
}

static KERN_THREAD_LOCAL char kern_error[4096];

/* Modules that may share a launcher number their failures together, so that each can tell which was its last. */
typedef struct {
    uint64_t order;
    const char* text;
} kern_failure;

static KERN_THREAD_LOCAL uint64_t kern_error_order;
#ifdef KERN_FAILURES
KERN_WEAK KERN_THREAD_LOCAL uint64_t KERN_FAILURES;
#else
#define KERN_FAILURES kern_error_order
#endif

/* Notes that `kern_error` is new, and gives the code back. */
KERN_HELPER int kern_failed(int code) {
    const uint64_t order = ++KERN_FAILURES;
    kern_error_order = order;
    return code;
}

KERN_HELPER kern_failure kern_own_failure(void) {
    const kern_failure own = {kern_error_order, kern_error};
    return own;
}

KERN_HELPER kern_failure kern_later(kern_failure a, kern_failure b) { return b.order > a.order ? b : a; }

/* Keeps the message for `last_error`, and gives the code back. */
__attribute__((format(printf, 2, 3))) KERN_HELPER int kern_fail(int code, const char* format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(kern_error, sizeof kern_error, format, arguments);
    va_end(arguments);
    return kern_failed(code);
}

/* A launcher's arithmetic never wraps: a result outside its type is KERN_NONE, and so is all that depends on it. */
__extension__ typedef __int128 kern_term;
#define KERN_BIT(n) ((kern_term)1 << (n))
#define KERN_NONE (-KERN_BIT(126))

KERN_HELPER inline kern_term kern_fit(kern_term value, int bits, bool is_signed) {
    kern_term least = is_signed ? -KERN_BIT(bits - 1) : 0;
    return value >= least && value < least + KERN_BIT(bits) ? value : KERN_NONE;
}

KERN_HELPER inline kern_term kern_mul(kern_term a, kern_term b) {
    return a >= KERN_BIT(63) && b >= KERN_BIT(63) ? KERN_NONE : a * b;
}

KERN_HELPER inline kern_term kern_div(kern_term a, kern_term b) {
    if (b == 0) return KERN_NONE;
    return a >= 0 && b > 0 ? (kern_term)((uint64_t)a / (uint64_t)b) : a / b;
}

KERN_HELPER inline kern_term kern_rem(kern_term a, kern_term b) { return b == 0 ? KERN_NONE : a - kern_div(a, b) * b; }

KERN_HELPER inline kern_term kern_div_ceil(kern_term a, kern_term b) {
    return b == 0 ? KERN_NONE : kern_div(a, b) + (kern_rem(a, b) != 0 && (a < 0) == (b < 0));
}

/* The product of lengths that are not negative, or -1 if that of those above zero overflows. */
KERN_HELPER inline int64_t kern_product(const int64_t* lengths, int count) {
    kern_term product = 1;
    bool empty = false;
    for (int i = 0; i < count; i++) {
        if (lengths[i] == 0) empty = true;
        else if ((product *= lengths[i]) > INT64_MAX) return -1;
    }
    return empty ? 0 : (int64_t)product;
}

KERN_HELPER inline bool kern_overlap(const void* a, int64_t a_bytes, const void* b, int64_t b_bytes) {
    uintptr_t x = (uintptr_t)a, y = (uintptr_t)b;
    return a_bytes > 0 && b_bytes > 0 && (x <= y ? y - x < (uint64_t)a_bytes : x - y < (uint64_t)b_bytes);
}

/* A scalar's bits, with zeros above them. */
KERN_HELPER inline uint64_t kern_word(const void* scalar, size_t bytes) {
    uint64_t word = 0;
    memcpy(&word, scalar, bytes);
    return word;
}

/* Each gives 0, or the code of its failure. */
typedef int kern_setter(char* to, char byte, size_t bytes, void* stream);
typedef int kern_copier(char* to, const char* from, size_t bytes, void* stream);

/* Repeats one element over an array that holds a whole number of them: one `set` if a byte repeats, and else one
   element and copies that double it. */
KERN_HELPER int kern_fill_with(void* array, int64_t bytes, const char* element, int64_t size, kern_setter* set,
                               kern_copier* copy, void* stream) {
    char* const start = (char*)array;
    int code = 0;
    if (bytes == 0) return 0;
    if (memcmp(element, element + 1, (size_t)size - 1) == 0) return set(start, element[0], (size_t)bytes, stream);
    for (int64_t i = 0; i < size && !code; i++) code = set(start + i, element[i], 1, stream);
    for (int64_t done = size; done < bytes && !code; done *= 2)
        code = copy(start + done, start, (size_t)(done < bytes - done ? done : bytes - done), stream);
    return code;
}

KERN_HELPER int kern_set_on_host(char* to, char byte, size_t bytes, void* stream) {
    (void)stream;
    memset(to, byte, bytes);
    return 0;
}

KERN_HELPER int kern_copy_on_host(char* to, const char* from, size_t bytes, void* stream) {
    (void)stream;
    memcpy(to, from, bytes);
    return 0;
}

KERN_HELPER void kern_fill(void* array, int64_t bytes, const char* element, int64_t size) {
    kern_fill_with(array, bytes, element, size, kern_set_on_host, kern_copy_on_host, NULL);
}
