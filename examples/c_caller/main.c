/* Calls a kernel with no Python at run time:
 *
 *     akg build lookup.akg -o out
 *     cc main.c -Iout/cpu out/cpu/libakg.a -pthread && ./a.out
 */
#include <inttypes.h>
#include <stdio.h>

#include "akg.h"

int main(void) {
    const float table[8] = {0, 1, 10, 11, 20, 21, 30, 31};
    int64_t ids[2] = {3, 1};
    float rows[4];
    akgrt_fault fault;

    if (call_akg_lookup(table, ids, rows, 2, 0, &fault) != AKGRT_DONE) return 1;
    printf("%g %g %g %g\n", rows[0], rows[1], rows[2], rows[3]);

    ids[1] = 9;
    if (call_akg_lookup(table, ids, rows, 2, 0, &fault) != AKGRT_OUT_OF_BOUNDS) return 1;
    printf("there is no row %" PRId64 " among %" PRId64 "\n", fault.index, fault.size);
    return 0;
}
