/* GPT-2 with no Python and no Kern. It takes tokens as numbers, and prints those that follow.
 *
 *     kern build gpt2.kern --kernel 'generate::<f32, 768>' --strip-hash --backend cpu
 *     cc -O2 main.c gpt2_cpu.c gpt2_kernels.o -lm -lpthread -o gpt2
 *     ./gpt2 model.safetensors 16 464 3616 286 1204 318
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gpt2.h"

#ifndef D
#define D 768
#endif
#define PASTE(a, b) a##b
#define MODEL(d) struct PASTE(gpt2_Model_f32_, d)
#define REQUIRE(holds, problem) if (!(holds)) fprintf(stderr, "%s\n", problem), exit(1)

static FILE* file;
static uint64_t header_size;
static char* header;

/* Appends the `f32` tensor whose name ends so to an array of `*count` floats, and says whether there is one. */
static bool append(float** array, int64_t* count, const char* format, int64_t layer, const char* part) {
    char name[64];
    long start, end;
    snprintf(name, sizeof name, format, part, (int)layer);
    const char* entry = strstr(header, name);
    if (!entry) return false;
    const char* offsets = strstr(entry, "\"data_offsets\"");
    REQUIRE(offsets && sscanf(offsets, "%*[^[][%ld ,%ld", &start, &end) == 2 && 0 <= start && start < end, "bad header");
    REQUIRE(*array = realloc(*array, 4 * *count + (end - start)), "out of memory");
    REQUIRE(!fseek(file, 8 + header_size + start, SEEK_SET) && fread(*array + *count, end - start, 1, file), "short file");
    *count += (end - start) / 4;
    return true;
}

int main(int argc, char** argv) {
    REQUIRE(argc > 3 && atoi(argv[2]) >= 0, "usage: gpt2 MODEL.safetensors COUNT TOKEN...");
    REQUIRE((file = fopen(argv[1], "rb")) && fread(&header_size, 8, 1, file) && header_size < 1 << 30, "cannot read the model");
    REQUIRE((header = calloc(header_size + 1, 1)) && fread(header, header_size, 1, file), "short file");

    const char* parts[] = {"ln_1", "ln_2", "attn.c_attn", "attn.c_proj", "mlp.c_fc", "mlp.c_proj", "ln_f", "wte", "wpe"};
    const int into[] = {0, 0, 1, 2, 3, 4, 0, 5, 6};
    float* a[7] = {0};
    int64_t n[7] = {0}, layers = 0;
    for (bool found = true; found; layers += found)
        for (int i = 0; i < 6 && found; i++)
            found = append(&a[into[i]], &n[into[i]], "h.%2$d.%1$s.weight\"", layers, parts[i]) &&
                    append(&a[into[i]], &n[into[i]], "h.%2$d.%1$s.bias\"", layers, parts[i]);
    for (int i = 6; i < 9; i++) {
        append(&a[into[i]], &n[into[i]], "%s.weight\"", 0, parts[i]);
        append(&a[into[i]], &n[into[i]], "%s.bias\"", 0, parts[i]);
    }
    const int64_t wide = layers * D * (D + 1);
    REQUIRE(n[0] == (4 * layers + 2) * D && n[1] == 3 * wide && n[2] == wide && n[3] == 4 * wide &&
            n[4] == layers * D * (4 * D + 1), "this is no GPT-2 of this width in `f32`");
    const MODEL(D) model = {.words = a[5], .places = a[6], .norms = a[0], .qkv = a[1], .merge = a[2], .expand = a[3],
                            .contract = a[4], .vocabulary = n[5] / D, .context = n[6] / D, .layers = layers};

    const int64_t known = argc - 3, length = known + atoi(argv[2]);
    int64_t* tokens = calloc(length, sizeof *tokens);
    REQUIRE(tokens, "out of memory");
    for (int i = 0; i < known; i++) tokens[i] = atoll(argv[3 + i]);
    REQUIRE(!generate_cpu_launch(&model, tokens, known, 1, length, 0), gpt2_cpu_last_error());
    for (int64_t i = known; i < length; i++) printf("%lld\n", (long long)tokens[i]);
    return 0;
}
