// Runs a table of launches on the calling thread. An exported function has this in place of the pool.
#include <stdlib.h>

enum { NO_PLAN = -1 };

INLINE int64_t floor_divide(int64_t a, int64_t b) { return b > 0 ? a / b - (a % b < 0) : 0; }
INLINE int64_t larger(int64_t a, int64_t b) { return a > b ? a : b; }
INLINE int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }

static int run_alone(const launch *next, int64_t launches, int64_t *bases, size_t arena_bytes, size_t scratch_bytes, const int *errors) {
  char *memory = malloc(arena_bytes + scratch_bytes + 64);
  int status = !memory;
  bases[ARENA] = (intptr_t)memory + -(uintptr_t)memory % 64, bases[SCRATCH] = bases[ARENA] + arena_bytes;
  for (; launches && !status; launches -= 1 + next->followers, next = superstep_after(next)) {
    for (int64_t piece = 0; piece < next->pieces; piece++) run_piece(next, bases, piece, 0);
    if (witness_of(next, bases)) status = errors[next->check];
  }
  free(memory);
  return status;
}
