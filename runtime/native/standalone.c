// Runs a table of launches on the calling thread. An exported function has this in place of the pool.
#include <stdlib.h>

enum { NEEDS_PYTHON = -2, NO_PLAN, NO_MEMORY = 1 };

INLINE int64_t floor_divide(int64_t a, int64_t b) { return b > 0 ? a / b - (a % b < 0) : 0; }
INLINE int64_t greater_of(int64_t a, int64_t b) { return a > b ? a : b; }
INLINE int64_t lesser_of(int64_t a, int64_t b) { return a < b ? a : b; }

static inline int run_alone(const launch *next, int64_t launches, int64_t *bases, size_t arena_bytes, size_t scratch_bytes, const int *errors) {
  char *memory = malloc(arena_bytes + scratch_bytes + 64);
  int status = memory ? 0 : NO_MEMORY;
  bases[ARENA] = (intptr_t)memory + -(uintptr_t)memory % 64, bases[SCRATCH] = bases[ARENA] + arena_bytes;
  for (; launches && !status; launches -= 1 + next->followers, next = superstep_after(next)) {
    for (int64_t piece = 0; piece < next->pieces; piece++) run_piece(next, bases, piece, 0);
    if (witness_of(next, bases)) status = errors[next->check];
  }
  free(memory);
  return status;
}

#ifdef POLL  // the function has a compiled loop, and so flow.h
static int share_with_nobody(const services *runtime, piece *run, const void *context, i64 count) { return run(context, 0, count, runtime, 0); }
static int is_never_stopped(const services *runtime, i64 thread) { return 0; }
static const services alone = {.share = share_with_nobody, .is_stopped = is_never_stopped, .take_block = malloc, .return_block = free};

static int loop_status(i64 status, const int *errors) {
  return status >= RAISE ? errors[status - RAISE] : status == LEAVE_TO_PYTHON ? NEEDS_PYTHON : status == NO_ROOM ? NO_MEMORY : 0;
}
#endif
