/* Passes structs, strides and NULL, and writes the results' bytes. With nvcc it does so on the GPU. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "boundary.h"

#ifdef __CUDACC__
#define LAUNCH(kernel, ...) (kernel##_cuda_launch(__VA_ARGS__, NULL) | boundary_cuda_synchronize(NULL))
#define MEMORY __managed__
#else
#define LAUNCH(kernel, ...) kernel##_cpu_launch(__VA_ARGS__, 0)
#define MEMORY
#endif

MEMORY static Body bodies[3];
MEMORY static float table[15], drag[3] = {0.5f, 0.25f, 0.1f}, speeds[8];
MEMORY static int32_t starts[3] = {0, 2, 3};
MEMORY static double values[3] = {0.1, 0.2, 0.3};
MEMORY static uint8_t by[4] = {0, 0x38, 0, 0x44};

static void save(const char* name, const void* bytes, size_t size) {
    FILE* file = fopen(name, "wb");
    if (!file || fwrite(bytes, 1, size, file) != size || fclose(file) != 0) exit(9);
}

int main(void) {
    const Params p = {0.1f, {0, -9.8f, 0}, true};
    const float scale = 1.7f;
    for (int i = 0; i < 15; i++) table[i] = (float)i;
    for (int i = 0; i < 3; i++) bodies[i].alive = i != 1, bodies[i].id = 1000;
    /* The first rows of a 3 x 5 table; and then its last columns, transposed and backwards. */
    if (LAUNCH(fall, &p, bodies, table, NULL, NULL, speeds, 3, 5, 1, 1) != 0) return 1;
    if (LAUNCH(fall, &p, bodies, table + 4, drag, &scale, speeds + 7, 3, -1, 5, -1) != 0) return 2;
    if (LAUNCH(fall, NULL, bodies, table, NULL, NULL, speeds, 3, 5, 1, 1) != 2) return 3;
    if (LAUNCH(fall, &p, bodies, table, NULL, NULL, table + 2, 3, 5, 1, 3) != 2) return 4;
    if (LAUNCH(fall, &p, bodies, table, NULL, NULL, speeds, 3, INT64_MIN, 1, 1) != 2) return 5;
    const boundary_Rows a = {starts, values, {{1, {2, 3}}, {4, {5, 6}}}, 2, 3};
    if (LAUNCH(scale_rows, &a, by, 2, 1) != 0) return 6;
    save("bodies.bin", bodies, sizeof bodies);
    save("speeds.bin", speeds, sizeof speeds);
    save("values.bin", values, sizeof values);
    return 0;
}
