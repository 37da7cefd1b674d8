/* The calls that led to the launch that this thread is making, the innermost first. */
typedef struct kern_call {
    /* A line that starts with a newline, or nothing. */
    const char* note;
    const struct kern_call* outer;
} kern_call;

static KERN_THREAD_LOCAL const kern_call* kern_calls;

KERN_HELPER void kern_add_note(const char* note) {
    kern_text text = {kern_error, strlen(kern_error), sizeof kern_error};
    kern_put(&text, note, strlen(note));
}

KERN_HELPER void kern_add_calls(void) {
    for (const kern_call* call = kern_calls; call; call = call->outer) kern_add_note(call->note);
}
