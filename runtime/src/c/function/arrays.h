/* A host function's arrays. Temporaries are counted, and reused in the order of the work, as `function/memory.rs` does. */

typedef struct kern_block {
    char* address;
    int64_t bytes, users;
    /* The next that is idle. */
    struct kern_block* next;
} kern_block;

/* They are freed when the outermost call ends. */
static KERN_THREAD_LOCAL kern_block* kern_idle;

/* An argument has no block. */
typedef struct {
    char* address;
    kern_block* block;
} kern_array;

/* A scalar or an array that was pushed. */
typedef struct {
    uint64_t word;
    kern_array array;
} kern_pushed;

/* One call of a host function. */
typedef struct {
    kern_option option;
    uint64_t* words;
    kern_array* arrays;
    kern_pushed* stack;
    size_t count, height, room;
} kern_frame;

#define KERN_STEP(call) do { if ((code = (call))) goto end; } while (0)

/* Completes a fault of the function itself. One in the work before it is the earlier one. */
KERN_HELPER int kern_own_fault(const kern_frame* frame, int code) {
    kern_add_calls();
    const int earlier = kern_device_wait(frame->option);
    return earlier ? earlier : code;
}

/* Ends the innermost call, whose launcher gave this code. Its refusal is a fault of the caller. */
KERN_HELPER int kern_called(const kern_frame* frame, int code, bool is_kernel, const char* refusal) {
    if (code == 3 && is_kernel && !KERN_NAMES_CALLS) kern_add_calls();
    kern_calls = kern_calls->outer;
    if (code != 2) return code;
    char reason[sizeof kern_error];
    strcpy(reason, kern_error);
    return kern_own_fault(frame, kern_fail(3, "%s%s", refusal, reason));
}

KERN_HELPER void kern_release(kern_array* array) {
    kern_block* const block = array->block;
    array->block = NULL;
    if (!block || --block->users) return;
    block->next = kern_idle;
    kern_idle = block;
}

KERN_HELPER void kern_bind(kern_array* to, kern_array from) {
    if (from.block) from.block->users++;
    kern_release(to);
    *to = from;
}

/* Frees idle blocks until that makes so many bytes, or none is left. */
KERN_HELPER void kern_free_idle(const kern_frame* frame, int64_t bytes) {
    while (kern_idle && bytes > 0) {
        kern_block* const block = kern_idle;
        kern_idle = block->next;
        bytes -= block->bytes;
        kern_device_free(block->address, frame->option);
        free(block);
    }
}

/* `shape` has the lengths, and then the bytes of an element. `place` starts the message of a fault. */
KERN_HELPER int kern_allocate(kern_frame* frame, kern_array* array, const int64_t* shape, int rank, const char* place) {
    bool is_negative = false;
    for (int axis = 0; axis < rank; axis++) is_negative |= shape[axis] < 0;
    const int64_t exact = is_negative ? -1 : kern_product(shape, rank + 1), bytes = exact ? exact : 1;
    if (exact < 0) {
        kern_text text = {kern_error, 0, sizeof kern_error};
        kern_say(&text, "%sno array can have the shape [", place);
        for (int axis = 0; axis < rank; axis++) kern_say(&text, "%s%lld", axis ? ", " : "", (long long)shape[axis]);
        kern_put(&text, "]", 1);
        return kern_own_fault(frame, kern_failed(3));
    }
    kern_release(array);
    kern_block **link = &kern_idle, *block = NULL;
    for (int i = 0; i < KERN_SEARCHED && *link && !block; i++) {
        if ((*link)->bytes >= bytes && (*link)->bytes / 2 <= bytes) block = *link, *link = block->next;
        else link = &(*link)->next;
    }
    if (!block) {
        char* address = NULL;
        kern_free_idle(frame, bytes);
        int code = kern_device_allocate(&address, (size_t)bytes, frame->option);
        if (!code && !address) {
            kern_free_idle(frame, INT64_MAX);
            code = kern_device_allocate(&address, (size_t)bytes, frame->option);
        }
        if (code) return code;
        if (address && !(block = (kern_block*)malloc(sizeof *block))) kern_device_free(address, frame->option);
        if (!block)
            return kern_own_fault(frame, kern_fail(3, "%sthere is no memory for an array of %lld bytes", place, (long long)bytes));
        block->address = address, block->bytes = bytes;
    }
    block->users = 1;
    array->address = block->address, array->block = block;
    return 0;
}

/* The address of a scalar. That in an array without elements may be anything. */
KERN_HELPER inline char* kern_at(kern_array array, uint64_t offset, uint64_t size) {
    return (char*)((uintptr_t)array.address + offset * size);
}

KERN_HELPER int kern_copy(const kern_frame* frame, char* to, const char* from, uint64_t bytes, const char* overlap) {
    if (to == from || !bytes) return 0;
    if (kern_overlap(to, (int64_t)bytes, from, (int64_t)bytes)) return kern_own_fault(frame, kern_fail(3, "%s", overlap));
    return kern_device_copy(to, from, bytes, frame->option);
}

KERN_HELPER int kern_push(kern_frame* frame, uint64_t word, const kern_array* array) {
    if (frame->height == frame->room) {
        void* const larger = realloc(frame->stack, (2 * frame->room + 16) * sizeof *frame->stack);
        if (!larger) return kern_fail(3, "there is no memory for a host function's stack");
        frame->stack = (kern_pushed*)larger, frame->room = 2 * frame->room + 16;
    }
    kern_pushed* const top = &frame->stack[frame->height++];
    top->word = word, top->array.block = NULL;
    if (array) kern_bind(&top->array, *array);
    return 0;
}

KERN_HELPER uint64_t kern_pop(kern_frame* frame, kern_array* array) {
    kern_pushed* const top = &frame->stack[--frame->height];
    if (array) kern_bind(array, top->array);
    kern_release(&top->array);
    return top->word;
}

/* Starts a call that has so many arrays, and so many words for its scalars. */
KERN_HELPER int kern_enter(kern_frame* frame, kern_option option, kern_array* arrays, size_t count, size_t words) {
    const kern_frame fresh = {option, (uint64_t*)calloc(words, 8), arrays, NULL, count, 0, 0};
    *frame = fresh;
    return frame->words ? 0 : kern_fail(3, "there is no memory for a host function's values");
}

/* Frees all that a call has made, and gives its code back. */
KERN_HELPER int kern_leave(kern_frame* frame, int code) {
    while (frame->height) kern_pop(frame, NULL);
    while (frame->count) kern_release(&frame->arrays[--frame->count]);
    free(frame->stack);
    free(frame->words);
    if (!kern_calls) kern_free_idle(frame, INT64_MAX);
    return code;
}
