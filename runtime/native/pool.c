// One pool of threads, which shares out one job at a time. It starts on first use, and anew after a fork.
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <time.h>

enum { MOST_THREADS = 256, MOST_LOOKS_IN_VAIN = 8 };
// A worker waits this long for more work before it sleeps. That bridges the gap between calls in a Python loop.
// It yields meanwhile, so that it takes no core from another process.
enum { SPIN_NANOSECONDS = 300000 };

// `run` is called once for each piece, by any of the threads.
typedef struct {
  void (*run)(void *context, int64_t piece, int64_t thread);
  void *context;
  int64_t pieces, threads;
  void (*wait)(void *context);  // if set, the caller runs it while others finish their pieces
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
  _Atomic int raised;  // the floating-point flags of the job's workers, which its caller takes over
  _Atomic int sleepers;
  _Atomic int callers;  // threads that are running a program, each on a core of its own
  _Atomic int limit;  // from threadpoolctl; 0 for none
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER, .wake = PTHREAD_COND_INITIALIZER, .in_use = ATOMIC_FLAG_INIT};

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

// If each thread looked at every share, the end of a job would take the square of their number. So a worker gives up
// after a few in a row that are done, and only the caller looks at all.
static void work(const job *job, int64_t thread) {
  for (int64_t turn = 0, in_vain = 0; turn < job->threads && (!thread || in_vain < MOST_LOOKS_IN_VAIN); turn++, in_vain++) {
    share *share = &pool.shares[(thread + turn) % job->threads];
    for (int64_t piece; share->next < share->stop && (piece = share->next++) < share->stop; in_vain = 0)
      job->run(job->context, piece, thread);
  }
}

static void wait_for_change(uint64_t epoch) {
  for (const int64_t deadline = nanoseconds() + SPIN_NANOSECONDS; nanoseconds() < deadline; sched_yield())
    for (int spin = 0; spin < 256; spin++, relax())
      if (pool.epoch != epoch) return;
  pthread_mutex_lock(&pool.lock);
  pool.sleepers++;
  while (pool.epoch == epoch) pthread_cond_wait(&pool.wake, &pool.lock);
  pool.sleepers--;
  pthread_mutex_unlock(&pool.lock);
}

static void *serve(void *number) {
  take_flags();  // it has inherited those of the thread that made it
  for (;;) {
    const uint64_t epoch = pool.epoch;
    if (epoch & 1) {
      // The caller closes the job and then waits for helpers, so one that still sees it open may safely read it.
      pool.helpers++;
      if (pool.epoch == epoch && (intptr_t)number < pool.job.threads) work(&pool.job, (intptr_t)number);
      const int raised = take_flags();
      if (raised) pool.raised |= raised;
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
  pool.workers = 0, pool.helpers = 0, pool.sleepers = 0, pool.callers = 0;
  pool.epoch = 0;
  atomic_flag_clear(&pool.in_use);
}

__attribute__((constructor)) static void watch_forks(void) { pthread_atfork(NULL, NULL, forget_workers); }

static void start_workers(int64_t count) {
  sigset_t all, previous;  // signals belong to Python's threads
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  pthread_attr_t attributes;  // a loop may call LAPACK, for which the default stack of macOS or musl is too small
  pthread_attr_init(&attributes), pthread_attr_setstacksize(&attributes, 8 << 20);
  for (pthread_t thread; pool.workers < count; pool.workers++) {
    if (pthread_create(&thread, &attributes, serve, (void *)(intptr_t)(pool.workers + 1))) break;
    pthread_detach(thread);
  }
  pthread_attr_destroy(&attributes);
  pthread_sigmask(SIG_SETMASK, &previous, NULL);
}

// Says whether it ran the job: it does not while the pool serves another caller.
static int run_shared(job job) {
  if (pool.limit && job.threads > pool.limit) job.threads = pool.limit;
  if (pool.callers > 1) job.threads -= pool.callers - 1;
  if (job.threads > job.pieces) job.threads = job.pieces;
  if (job.threads > MOST_THREADS) job.threads = MOST_THREADS;
  if (job.threads < 2 || atomic_flag_test_and_set(&pool.in_use)) return 0;
  if (pool.workers < job.threads - 1) start_workers(job.threads - 1);
  for (int64_t thread = 0; thread < job.threads; thread++) {
    pool.shares[thread].next = job.pieces * thread / job.threads;
    pool.shares[thread].stop = job.pieces * (thread + 1) / job.threads;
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
  for (int64_t spin = 0; pool.helpers; spin++) {
    spin < 4096 ? relax() : (void)sched_yield();
    if (spin >= 4096 && job.wait) job.wait(job.context);
  }
  if (pool.raised) raise_flags(atomic_exchange(&pool.raised, 0));
  atomic_flag_clear(&pool.in_use);
  return 1;
}
