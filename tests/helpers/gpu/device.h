// Lets a C++ compiler run CUDA C on the CPU. Each thread of a block is a coroutine, which yields at each barrier.
#undef _FORTIFY_SOURCE  // its longjmp refuses to change stacks
#include <math.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#define __device__
#define __global__
#define __forceinline__ inline
#define __noinline__
#define __shared__ static
#define __launch_bounds__(...)

struct dimensions { unsigned x, y; };
static dimensions threadIdx, blockIdx, blockDim, gridDim;

namespace emulator {
enum { MOST_THREADS = 1024, STACK = 1 << 17 };
struct barrier { int arrived, round; };
// A context only starts a thread. Jumps then switch without the system call of swapcontext.
static jmp_buf scheduler, threads[MOST_THREADS];
static barrier of_block, of_warps[MOST_THREADS / 32];
static unsigned long long offered[MOST_THREADS];
static bool is_done[MOST_THREADS];
static int current, progress;
static void (*body)(void *);
static void *parameter;

static void wait(barrier &barrier, int threads_in_all) {
  const int round = barrier.round;
  progress++;
  if (++barrier.arrived == threads_in_all) barrier.arrived = 0, barrier.round++;
  while (barrier.round == round)
    if (!_setjmp(threads[current])) _longjmp(scheduler, 1);
}

// Shows `use` the values that the threads of this warp, or of the whole block, give.
template <class T, class F> auto exchange(bool in_warp, T value, F use) {
  barrier &own = in_warp ? of_warps[current / 32] : of_block;
  const int count = in_warp ? 32 : blockDim.x * blockDim.y;
  offered[current] = 0, memcpy(&offered[current], &value, sizeof value);
  wait(own, count);
  auto result = use(offered + (in_warp ? current / 32 * 32 : 0), count);
  wait(own, count);
  return result;
}

static void run_thread() {
  for (;; is_done[current] = true, progress++) {
    if (!_setjmp(threads[current])) _longjmp(scheduler, 1);
    body(parameter);
  }
}

static void start_thread() {
  ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = malloc(STACK), context.uc_stack.ss_size = STACK;
  makecontext(&context, run_thread, 0);
  if (!_setjmp(scheduler)) setcontext(&context);
}

static void resume_thread() {
  if (!_setjmp(scheduler)) _longjmp(threads[current], 1);
}

// Blocks and threads go backwards in every other launch, so that a race is likely to show.
static void launch(void (*kernel)(void *), void *given, unsigned blocks, unsigned x, unsigned y) {
  static int started;
  static bool is_backwards;
  const int count = x * y;
  body = kernel, parameter = given, gridDim = {blocks, 1}, blockDim = {x, y}, is_backwards ^= 1;
  while (started < count) current = started++, start_thread();
  for (unsigned block = 0; block < blocks; block++) {
    blockIdx.x = is_backwards ? blocks - 1 - block : block;
    memset(is_done, 0, sizeof is_done);
    for (int left = count; left;) {
      left = progress = 0;
      for (int turn = 0; turn < count; turn++) {
        current = is_backwards ? count - 1 - turn : turn, threadIdx = {current % x, current / x};
        if (!is_done[current]) resume_thread(), left += !is_done[current];
      }
      if (!progress) fputs("some threads wait at a barrier that others never reach\n", stderr), abort();
    }
  }
}

template <class Words> Words words_of(void (*)(Words));
}

#define EMULATE(kernel) \
  extern "C" void launch_##kernel(void *given, unsigned blocks, unsigned x, unsigned y) { \
    emulator::launch([](void *words) { kernel(*(decltype(emulator::words_of(kernel)) *)words); }, given, blocks, x, y); \
  }

static void __syncthreads() { emulator::wait(emulator::of_block, blockDim.x * blockDim.y); }
static void __syncwarp() { emulator::wait(emulator::of_warps[emulator::current / 32], 32); }
static int __popcll(unsigned long long bits) { return __builtin_popcountll(bits); }
static int __ffs(int bits) { return __builtin_ffs(bits); }
static long long __mul64hi(long long a, long long b) { return (__int128)a * b >> 64; }
static float cvt_f32_f16(unsigned short bits) { _Float16 x; memcpy(&x, &bits, sizeof x); return x; }
static unsigned short cvt_rn_f16_f64(double x) { _Float16 y = x; unsigned short bits; memcpy(&bits, &y, sizeof y); return bits; }
static unsigned short cvt_rn_f16_f32(float x) { return cvt_rn_f16_f64(x); }
static void atomicAdd(int *total, int term) { *total += term; }
static double __longlong_as_double(long long bits) { double x; memcpy(&x, &bits, sizeof x); return x; }

static int __syncthreads_or(int flag) {
  return emulator::exchange(false, flag, [](auto *all, int count) { while (count && !all[count - 1]) count--; return count > 0; });
}

template <class T> T __shfl_sync(unsigned, T value, int thread) {
  return emulator::exchange(true, value, [&](auto *all, int) { T x; memcpy(&x, all + thread, sizeof x); return x; });
}

static unsigned __match_any_sync(unsigned, unsigned long long value) {
  return emulator::exchange(true, value, [&](auto *all, int count) {
    unsigned same = 0;
    while (count--) same |= (unsigned)(all[count] == value) << count;
    return same;
  });
}
