// Walks a table of launches, and shares the large ones among a pool of threads. program.py writes the table.
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

enum { DONE, NO_MEMORY, UNSUITABLE_ARRAYS, FIRST_CHECK };
enum { MOST_THREADS = 256, MOST_RANGES = 64, STACK_ARENA = 16384, CACHE_LINE = 64, HUGE_PAGE = 2 << 20 };
// A worker waits this long for more work before it sleeps. That bridges the gap between calls in a Python loop.
enum { SPIN_NANOSECONDS = 300000 };
// An arena up to this size is kept for the next call, which then meets no page faults.
enum { LARGEST_KEPT_ARENA = 256 << 20 };

typedef void kernel(const int64_t *arguments, const int64_t *range, char *scratch);

// With NUMBER as the base, the offset is the value; with PARAMETER, it says which one.
enum { NUMBER, PARAMETER, ARENA, FIRST_ARRAY };
typedef struct { int64_t base, offset; } address;

typedef struct { int64_t first_byte, bytes, alignment, is_written; } array;

// In the table this is followed by its extents and then its arguments.
typedef struct {
  kernel *function;
  int64_t ranges, arguments, shared_range, grain, check;
  address witness;
} launch;

// In the table this is followed by its arrays and then its launches.
typedef struct { int64_t data_offset, inputs, arrays, launches, threads, arena_bytes, scratch_bytes; } program;

typedef struct {
  const launch *launch;
  const int64_t *arguments;
  char *scratch;
  int64_t scratch_bytes, threads;
} job;

// Each thread starts on its own run of pieces, which keeps data in its cache from launch to launch, then helps others.
typedef struct { _Alignas(CACHE_LINE) _Atomic int64_t next; int64_t stop; } share;

static struct {
  pthread_mutex_t lock;
  pthread_cond_t wake;
  atomic_flag in_use;
  int workers;
  job job;
  share shares[MOST_THREADS];
  _Alignas(CACHE_LINE) _Atomic uint64_t epoch;  // odd while a job is open
  _Alignas(CACHE_LINE) _Atomic int helpers;
  _Atomic int sleepers;
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER, .wake = PTHREAD_COND_INITIALIZER, .in_use = ATOMIC_FLAG_INIT};

static _Thread_local int64_t last_witness;

static inline void relax(void) {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ volatile("yield");
#endif
}

static int64_t nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

static void whole_ranges(const launch *launch, int64_t *range) {
  const int64_t *extents = (const int64_t *)(launch + 1);
  for (int64_t i = 0; i < launch->ranges; i++) range[2 * i] = 0, range[2 * i + 1] = extents[i];
}

static void work(const job *job, int64_t thread) {
  const launch *launch = job->launch;
  int64_t range[2 * MOST_RANGES], *cut = range + 2 * launch->shared_range;
  whole_ranges(launch, range);
  const int64_t extent = cut[1];
  for (int64_t turn = 0; turn < job->threads; turn++) {
    share *share = &pool.shares[(thread + turn) % job->threads];
    for (int64_t piece; share->next < share->stop && (piece = share->next++) < share->stop;) {
      cut[0] = piece * launch->grain;
      cut[1] = cut[0] + launch->grain < extent ? cut[0] + launch->grain : extent;
      launch->function(job->arguments, range, job->scratch + thread * job->scratch_bytes);
    }
  }
}

static void wait_for_change(uint64_t epoch) {
  for (const int64_t deadline = nanoseconds() + SPIN_NANOSECONDS; nanoseconds() < deadline;)
    for (int spin = 0; spin < 64; spin++, relax())
      if (pool.epoch != epoch) return;
  pthread_mutex_lock(&pool.lock);
  pool.sleepers++;
  while (pool.epoch == epoch) pthread_cond_wait(&pool.wake, &pool.lock);
  pool.sleepers--;
  pthread_mutex_unlock(&pool.lock);
}

static void *serve(void *number) {
  for (;;) {
    const uint64_t epoch = pool.epoch;
    if (epoch & 1) {
      // The caller closes the job and then waits for helpers, so one that still sees it open may safely read it.
      pool.helpers++;
      if (pool.epoch == epoch && (intptr_t)number < pool.job.threads) work(&pool.job, (intptr_t)number);
      pool.helpers--;
    }
    wait_for_change(epoch);
  }
  return NULL;
}

// Only the forking thread lives on in a child, so its pool starts anew.
static void forget_workers(void) {
  pthread_mutex_init(&pool.lock, NULL);
  pthread_cond_init(&pool.wake, NULL);
  pool.workers = pool.helpers = pool.sleepers = 0;
  pool.epoch = 0;
  atomic_flag_clear(&pool.in_use);
}

__attribute__((constructor)) static void watch_forks(void) { pthread_atfork(NULL, NULL, forget_workers); }

static void start_workers(int64_t count) {
  sigset_t all, previous;  // signals belong to Python's threads
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  for (pthread_t thread; pool.workers < count; pool.workers++) {
    if (pthread_create(&thread, NULL, serve, (void *)(intptr_t)(pool.workers + 1))) break;
    pthread_detach(thread);
  }
  pthread_sigmask(SIG_SETMASK, &previous, NULL);
}

static void run_shared(job job) {
  const int64_t extent = ((const int64_t *)(job.launch + 1))[job.launch->shared_range];
  const int64_t pieces = (extent + job.launch->grain - 1) / job.launch->grain;
  if (job.threads > pieces) job.threads = pieces;
  if (pool.workers < job.threads - 1) start_workers(job.threads - 1);
  for (int64_t thread = 0; thread < job.threads; thread++) {
    pool.shares[thread].next = pieces * thread / job.threads;
    pool.shares[thread].stop = pieces * (thread + 1) / job.threads;
  }
  pool.job = job;
  pool.epoch++;
  if (pool.sleepers) {
    pthread_mutex_lock(&pool.lock);
    pthread_cond_broadcast(&pool.wake);
    pthread_mutex_unlock(&pool.lock);
  }
  work(&job, 0);
  pool.epoch++;
  for (int spin = 0; pool.helpers; spin++) spin < 4096 ? relax() : (void)sched_yield();
}

typedef struct { _Alignas(CACHE_LINE) size_t bytes; } arena;  // its memory follows

static arena *_Atomic kept_arena;

static void free_arena(arena *arena) {
  if (arena) munmap(arena, arena->bytes);
}

static arena *take_arena(size_t bytes) {
  arena *taken = atomic_exchange(&kept_arena, NULL);
  bytes += sizeof(arena);
  if (taken && taken->bytes >= bytes) return taken;
  free_arena(taken);
  taken = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (taken == MAP_FAILED) return NULL;
#ifdef MADV_HUGEPAGE
  if (bytes >= HUGE_PAGE) madvise(taken, bytes, MADV_HUGEPAGE);
#endif
  taken->bytes = bytes;
  return taken;
}

static void return_arena(arena *arena) {
  free_arena(arena->bytes <= LARGEST_KEPT_ARENA ? atomic_exchange(&kept_arena, arena) : arena);
}

// The program was planned for aligned inputs, none of which overlaps one that is written.
static int are_suitable(const program *program, const array *arrays, const int64_t *starts) {
  for (int64_t i = 0; i < program->inputs; i++) {
    if (starts[i] & (arrays[i].alignment - 1)) return 0;
    for (int64_t j = 0; arrays[i].is_written && j < program->inputs; j++)
      if (j != i && starts[i] < starts[j] + arrays[j].bytes && starts[j] < starts[i] + arrays[i].bytes) return 0;
  }
  return 1;
}

static int run_launch(const program *program, const launch *launch, const int64_t *bases, char *scratch) {
  const address *given = (const address *)((const int64_t *)(launch + 1) + launch->ranges);
  int64_t arguments[launch->arguments + 1];
  for (int64_t i = 0; i < launch->arguments; i++) {
    arguments[i] = bases[given[i].base] + given[i].offset;
    if (given[i].base == PARAMETER) memcpy(&arguments[i], (const char *)arguments[i], sizeof *arguments);
  }
  if (launch->grain && program->threads > 1 && !atomic_flag_test_and_set(&pool.in_use)) {
    const int64_t threads = program->threads < MOST_THREADS ? program->threads : MOST_THREADS;
    run_shared((job){launch, arguments, scratch, program->scratch_bytes, threads});
    atomic_flag_clear(&pool.in_use);
  } else {
    int64_t range[2 * MOST_RANGES];
    whole_ranges(launch, range);
    launch->function(arguments, range, scratch);
  }
  if (launch->check < 0) return DONE;
  memcpy(&last_witness, (const char *)(bases[launch->witness.base] + launch->witness.offset), sizeof last_witness);
  return last_witness ? FIRST_CHECK + launch->check : DONE;
}

// The frame holds the address of each array's Python object, and then the parameters.
int jitk_run(const program *program, const char *frame) {
  const array *arrays = (const array *)(program + 1);
  int64_t bases[FIRST_ARRAY + program->arrays];
  for (int64_t i = 0; i < program->arrays; i++) {
    const char *object;
    memcpy(&object, frame + 8 * i, sizeof object);
    bases[FIRST_ARRAY + i] = *(const int64_t *)(object + program->data_offset) + arrays[i].first_byte;
  }
  if (!are_suitable(program, arrays, bases + FIRST_ARRAY)) return UNSUITABLE_ARRAYS;

  _Alignas(CACHE_LINE) char small[STACK_ARENA];
  const size_t bytes = program->arena_bytes + program->threads * program->scratch_bytes;
  arena *large = NULL;
  if (bytes > sizeof small && !(large = take_arena(bytes))) return NO_MEMORY;
  char *memory = large ? (char *)(large + 1) : small;
  bases[NUMBER] = 0, bases[ARENA] = (intptr_t)memory, bases[PARAMETER] = (intptr_t)(frame + 8 * program->arrays);

  int status = DONE;
  const launch *next = (const launch *)(arrays + program->arrays);
  for (int64_t i = 0; i < program->launches && status == DONE; i++) {
    status = run_launch(program, next, bases, memory + program->arena_bytes);
    next = (const launch *)((const int64_t *)(next + 1) + next->ranges + 2 * next->arguments);
  }
  if (large) return_arena(large);
  return status;
}

// What the last failed check on this thread found.
int64_t jitk_witness(void) { return last_witness; }
