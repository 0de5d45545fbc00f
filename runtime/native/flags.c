// The CPU's sticky flags for floating-point conditions, numbered as NumPy numbers them. Each thread has its own.
#include <stdint.h>

enum { DIVIDE = 1, OVERFLOW = 2, INVALID = 8 };

// fenv.h would also save and restore the x87 unit, which takes a hundred times as long.
#if defined(__x86_64__)
enum { CPU_DIVIDE = 4, CPU_OVERFLOW = 8, CPU_INVALID = 1 };
static inline uint64_t cpu_status(void) { return __builtin_ia32_stmxcsr(); }
static inline void set_cpu_status(uint64_t status) { __builtin_ia32_ldmxcsr(status); }
#elif defined(__aarch64__)
enum { CPU_DIVIDE = 2, CPU_OVERFLOW = 4, CPU_INVALID = 1 };
static inline uint64_t cpu_status(void) {
  uint64_t status;
  __asm__ volatile("mrs %0, fpsr" : "=r"(status) : : "memory");
  return status;
}
static inline void set_cpu_status(uint64_t status) { __asm__ volatile("msr fpsr, %0" : : "r"(status) : "memory"); }
#else
#include <fenv.h>
enum { CPU_DIVIDE = FE_DIVBYZERO, CPU_OVERFLOW = FE_OVERFLOW, CPU_INVALID = FE_INVALID };
static inline uint64_t cpu_status(void) { return fetestexcept(FE_ALL_EXCEPT); }
static inline void set_cpu_status(uint64_t status) { feclearexcept(FE_ALL_EXCEPT), feraiseexcept(status); }
#endif

// Clears this thread's flags, and returns those that were up.
static inline int take_flags(void) {
  const uint64_t status = cpu_status(), raised = status & (CPU_DIVIDE | CPU_OVERFLOW | CPU_INVALID);
  if (raised) set_cpu_status(status ^ raised);
  return raised;
}

static inline void raise_flags(int raised) {
  if (raised) set_cpu_status(cpu_status() | raised);
}

static inline int as_numpy_flags(int raised) {
  return (raised & CPU_DIVIDE ? DIVIDE : 0) | (raised & CPU_OVERFLOW ? OVERFLOW : 0) | (raised & CPU_INVALID ? INVALID : 0);
}
