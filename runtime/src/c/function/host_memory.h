/* What host functions ask of a device. A function that gives an `int` gives 0, or the code of its failure. */
typedef int kern_option;

/* Whether a kernel's fault has its `kern_calls` already, as it must if it may come after its launcher returns. */
#define KERN_NAMES_CALLS false

/* It gives 0 and no address if there is no such memory. */
KERN_HELPER int kern_device_allocate(char** address, size_t bytes, kern_option option) {
    (void)option;
    *address = (char*)aligned_alloc(64, (bytes + 63) / 64 * 64);
    return 0;
}

KERN_HELPER void kern_device_free(char* address, kern_option option) {
    (void)option;
    free(address);
}

KERN_HELPER int kern_device_fill(char* to, int64_t bytes, const char* element, int64_t size, kern_option option) {
    (void)option;
    kern_fill(to, bytes, element, size);
    return 0;
}

KERN_HELPER int kern_device_copy(char* to, const char* from, size_t bytes, kern_option option) {
    (void)option;
    return kern_copy_on_host(to, from, bytes, NULL);
}

/* Waits for the work so far, and gives its fault. */
KERN_HELPER int kern_device_wait(kern_option option) {
    (void)option;
    return 0;
}

/* Waits likewise, and copies to the host. */
KERN_HELPER int kern_device_read(void* to, const char* from, size_t bytes, kern_option option) {
    return kern_device_copy((char*)to, from, bytes, option);
}
