/* Embeds a sentence with MiniLM, with no Python at run time:
 *
 *     akg build minilm.onnx -o out
 *     cc main.c -Iout/cpu out/cpu/libakg.a -pthread && ./a.out out/cpu/minilm.weights
 */
#include <stdio.h>

#include "akg.h"

enum { LENGTH = 4, WIDTH = 384 };

int main(int argc, char **argv) {
    const int64_t tokens[LENGTH] = {101, 7592, 2088, 102}; /* [CLS] hello world [SEP] */
    const int64_t mask[LENGTH] = {1, 1, 1, 1}, kinds[LENGTH] = {0};
    float hidden[LENGTH * WIDTH];
    akgrt_model *model;

    int status = open_akg_minilm(argc > 1 ? argv[1] : "minilm.weights", &model);
    if (status == AKGRT_DONE) status = run_akg_minilm(model, tokens, mask, kinds, hidden, 1, LENGTH, 0, NULL);
    close_akg_minilm(model);
    if (status != AKGRT_DONE) {
        fprintf(stderr, "%s\n", akgrt_message(status));
        return 1;
    }
    printf("%f %f %f\n", hidden[0], hidden[1], hidden[2]);
    return 0;
}
