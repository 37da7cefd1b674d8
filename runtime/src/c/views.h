/* The bytes that an array with strides has, counted from its lowest. The runtime's `host/overlap.rs` explains this. */
typedef struct {
    /* How many neighbouring bytes are at each index, and how many lie before the first element. */
    kern_term run, start;
    int rank;
    /* In bytes and the largest first, each with the greatest index along it. There is room for two arrays' axes. */
    kern_term stride[2 * KERN_MOST_AXES], last[2 * KERN_MOST_AXES];
} kern_view;

KERN_HELPER kern_term kern_reach(const kern_view* view, int from) {
    kern_term reach = 0;
    for (int axis = from; axis < view->rank; axis++) reach += view->stride[axis] * view->last[axis];
    return reach;
}

KERN_HELPER void kern_add_axis(kern_view* view, kern_term stride, kern_term last) {
    int at = view->rank++;
    for (; at > 0 && view->stride[at - 1] < stride; at--)
        view->stride[at] = view->stride[at - 1], view->last[at] = view->last[at - 1];
    view->stride[at] = stride, view->last[at] = last;
}

/* Gives the bytes from its lowest to the end of its highest, or -1 if they overflow. The strides count elements. */
KERN_HELPER int64_t kern_view_of(kern_view* view, int rank, const int64_t* lengths, const int64_t* strides) {
    const int64_t size = lengths[rank];
    memset(view, 0, sizeof *view);
    if (kern_product(lengths, rank + 1) == 0) return 0;
    view->run = size;
    for (int axis = 0; axis < rank; axis++) {
        const kern_term stride = (kern_term)strides[axis] * size, last = lengths[axis] - 1;
        const kern_term distance = stride < 0 ? -stride : stride;
        if (last == 0) continue;
        if (distance > INT64_MAX || distance * last > INT64_MAX) return -1;
        view->start += stride < 0 ? distance * last : 0;
        kern_add_axis(view, distance, last);
    }
    for (; view->rank > 0 && view->stride[view->rank - 1] == view->run; view->rank--)
        view->run += view->stride[view->rank - 1] * view->last[view->rank - 1];
    return view->run + kern_reach(view, 0) > INT64_MAX ? -1 : (int64_t)(view->run + kern_reach(view, 0));
}

/* Whether some indices from an axis on give a sum from `low` to `high`. */
KERN_HELPER bool kern_reaches(const kern_view* view, int axis, kern_term low, kern_term high, int64_t* steps) {
    if (axis == view->rank) return low <= 0 && 0 <= high;
    const kern_term stride = view->stride[axis], rest = kern_reach(view, axis + 1);
    kern_term grain = 0;
    for (int other = axis; other < view->rank; other++)
        for (kern_term next = view->stride[other], old; next != 0; grain = old) old = next, next = grain % next;
    if (high < 0 || high / grain * grain < low) return false;
    for (kern_term i = low > rest ? (low - rest + stride - 1) / stride : 0; i <= view->last[axis] && i * stride <= high; i++)
        if (--*steps < 0 || kern_reaches(view, axis + 1, low - i * stride, high - i * stride, steps)) return true;
    return false;
}

/* The same from the first axis on, once those that leave no gap are merged. */
KERN_HELPER bool kern_search(const kern_view* view, kern_term low, kern_term high, int64_t* steps) {
    kern_view merged;
    merged.rank = 0;
    for (int axis = view->rank - 1; axis >= 0; axis--) {
        const kern_term stride = view->stride[axis], last = view->last[axis];
        if (stride == 0 || last == 0) continue;
        if (merged.rank > 0 && stride % merged.stride[0] == 0 && stride / merged.stride[0] <= merged.last[0] + 1)
            merged.last[0] += stride / merged.stride[0] * last;
        else kern_add_axis(&merged, stride, last);
    }
    return kern_reaches(&merged, 0, low, high, steps);
}

/* Whether two indices name the same byte. */
KERN_HELPER bool kern_repeats(const kern_view* view) {
    int64_t steps = KERN_MOST_STEPS;
    for (int axis = 0; axis < view->rank; axis++) {
        const kern_term middle = kern_reach(view, axis + 1) - view->stride[axis];
        kern_view both;
        both.rank = 0;
        kern_add_axis(&both, view->stride[axis], view->last[axis] - 1);
        for (int later = axis + 1; later < view->rank; later++)
            kern_add_axis(&both, view->stride[later], 2 * view->last[later]);
        if (kern_search(&both, middle - (view->run - 1), middle + (view->run - 1), &steps)) return true;
    }
    return false;
}

/* Whether two arrays share a byte. One without a view is dense. */
KERN_HELPER bool kern_meets(const void* a, int64_t a_bytes, const kern_view* a_view, const void* b, int64_t b_bytes,
                            const kern_view* b_view) {
    if (!kern_overlap(a, a_bytes, b, b_bytes)) return false;
    int64_t steps = KERN_MOST_STEPS;
    kern_view both;
    both.rank = 0;
    for (int axis = 0; a_view && axis < a_view->rank; axis++) kern_add_axis(&both, a_view->stride[axis], a_view->last[axis]);
    for (int axis = 0; b_view && axis < b_view->rank; axis++) kern_add_axis(&both, b_view->stride[axis], b_view->last[axis]);
    const kern_term middle = (kern_term)(uintptr_t)b - (kern_term)(uintptr_t)a + (b_view ? kern_reach(b_view, 0) : 0);
    const kern_term a_run = a_view ? a_view->run : a_bytes, b_run = b_view ? b_view->run : b_bytes;
    return kern_search(&both, middle - (a_run - 1), middle + (b_run - 1), &steps);
}
