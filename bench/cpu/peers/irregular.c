/* The irregular workloads in C, on one core, unchecked and without atomics. */

void sparse(const int* starts, const int* columns, const double* values, const double* x, double* y, int r, int k, int n) {
    for (int i = 0; i < n; i++) {
        double total = 0;
        for (int j = starts[i]; j < starts[i + 1]; j++) total += values[j] * x[columns[j]];
        y[i] = total;
    }
}

void scatter(const float* position, float* cells, int n, int h, int w) {
    for (int p = 0; p < n; p++) {
        int i = position[2 * p], j = position[2 * p + 1];
        float u = position[2 * p] - i, v = position[2 * p + 1] - j;
        cells[i * w + j] += (1 - u) * (1 - v);
        cells[i * w + j + 1] += (1 - u) * v;
        cells[(i + 1) * w + j] += u * (1 - v);
        cells[(i + 1) * w + j + 1] += u * v;
    }
}

static float min(float a, float b) { return a < b ? a : b; }
static float max(float a, float b) { return a > b ? a : b; }

void rays(const float* low, const float* high, const int* first, const float* origin, const float* way, float* hit,
          int m, int n) {
    for (int i = 0; i < n; i++) {
        float inverse[3] = {1 / way[3 * i], 1 / way[3 * i + 1], 1 / way[3 * i + 2]}, best = 1000;
        int stack[32] = {0}, depth = 1;
        while (depth > 0) {
            int node = stack[--depth];
            float enters = 0, leaves = best;
            for (int axis = 0; axis < 3; axis++) {
                float a = (low[3 * node + axis] - origin[3 * i + axis]) * inverse[axis];
                float b = (high[3 * node + axis] - origin[3 * i + axis]) * inverse[axis];
                enters = max(enters, min(a, b));
                leaves = min(leaves, max(a, b));
            }
            if (enters < leaves && first[node] == 0) {
                best = enters;
            } else if (enters < leaves) {
                stack[depth++] = first[node];
                stack[depth++] = first[node] + 1;
            }
        }
        hit[i] = best;
    }
}
