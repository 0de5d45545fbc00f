// What the C of a region uses. Build it with -fwrapv.
#ifndef __clang__
#pragma GCC optimize("vect-cost-model=dynamic")
#endif
void *realloc(void *, __SIZE_TYPE__);
void free(void *);
enum { NO_ROOM = -1, GO_ON, LEAVE_TO_PYTHON, RAISE, FUEL = 1 << 16 };
typedef struct services services;
typedef int piece(const void *context, i64 begin, i64 end, const services *, i64 thread);
// The executor's side of this is in executor.c.
struct services {
  int (*share)(const services *, piece *, const void *context, i64 count, i64 cost);
  int (*is_stopped)(const services *, i64 thread);
  void (*visit)(const services *, void *python_callable, int at_once);  // and now and then from here on
  char *notes;
  void *(*take_block)(__SIZE_TYPE__);  // memory whose pages an earlier call has touched
  void (*return_block)(void *);
  int (*launch)(const services *, i64 launcher, const word *parameters, void *const *arrays);
};
// The flag that this raises tells the caller to read the notes. A call would make the loop around it spill registers.
INLINE void note(const services *runtime, int number) {
  volatile f32 zero = 0;
  runtime->notes[number] = 1, zero = 1 / zero;
}
// Wrapping arithmetic that sets a note if it wraps. Spelled this way, the test is one jump on the CPU's own flag.
#define WRAPPED(op, type, a, b, number) ({ type y; if (__builtin_expect(__builtin_##op##_overflow((type)a, (type)b, &y), 0) && !runtime->notes[number]) note(runtime, number); y; })
typedef struct { void *data; i64 bytes, is_taken; } block;

INLINE void release(const services *runtime, block own) { own.is_taken ? runtime->return_block(own.data) : free(own.data); }

// A list keeps its contents as it grows. Other large blocks are the executor's, since malloc's would be new pages.
COLD void *more_room(const services *runtime, block *own, i64 bytes, int keeps_contents) {
  const int is_taken = !keeps_contents && bytes >= 1 << 17;
  bytes = bytes * (1 + (keeps_contents || own->data)) + 64;
  if (is_taken || own->is_taken) release(runtime, *own), *own = (block){0};
  void *data = is_taken ? runtime->take_block(bytes) : realloc(own->data, bytes);
  if (data) *own = (block){data, bytes, is_taken};
  return data;
}

INLINE void *room(const services *runtime, block *own, i64 count, i64 size, int keeps_contents) {
  if (count > (1ll << 46)) return 0;
  return count * size < own->bytes ? own->data : more_room(runtime, own, count * size, keeps_contents);
}

INLINE void *copy_of(const void *data, i64 bytes) {
  void *copy = realloc(0, bytes + 1);
  return copy ? __builtin_memcpy(copy, data, bytes) : 0;
}
// Counts iterations, and now and then asks whether to stop.
#define POLL(count) if (__builtin_expect((fuel -= (count)) < 0, 0) && (fuel = FUEL, has_refuelled = 1, runtime->is_stopped(runtime, thread))) goto stop
// Kernels take long, so the next poll is due at once.
#define LAUNCH(launcher, parameters, ...) if (fuel = 0, runtime->launch(runtime, launcher, parameters, (void *[]){__VA_ARGS__})) goto stop
#define REQUIRE(condition) if (__builtin_expect(!(condition), 0)) goto stop
#define ALLOCATED(pointer) if (__builtin_expect(!(pointer), 0)) { status = NO_ROOM; goto stop; }
#define BITS_AS(type, x) ((union { __typeof__(x) from; type to; }){x}.to)
// The test is seldom true, so nothing waits for it.
#define CHAIN(a, b) (__builtin_expect((a) * (b) != (a) * (b), 0) && ((a) == 0 || (b) == 0) ? 0 : (a) * (b))
#define EACH_LANE(f, x) ({ __typeof__(+(x)) y = x; for (unsigned k = 0; k < sizeof y / sizeof y[0]; k++) y[k] = f(y[k]); y; })
INLINE int add_overflows(i64 a, i64 b) { return __builtin_add_overflow(a, b, &a); }
INLINE int subtract_overflows(i64 a, i64 b) { return __builtin_sub_overflow(a, b, &a); }
INLINE int multiply_overflows(i64 a, i64 b) { return __builtin_mul_overflow(a, b, &a); }
// Most CPUs divide 32 bits several times as fast as 64.
INLINE u64 divide_unsigned(u64 a, u64 b) { return !b ? 0 : (a | b) >> 32 ? a / b : (u32)a / (u32)b; }
INLINE u64 modulo_unsigned(u64 a, u64 b) { return !b ? 0 : (a | b) >> 32 ? a % b : (u32)a % (u32)b; }
INLINE i64 divide_signed(i64 a, i64 b) {
  if ((a | b) >= 0) return divide_unsigned(a, b);
  return !b ? 0 : b == -1 ? -a : a / b - (a % b && (a ^ b) < 0);
}
INLINE i64 modulo_signed(i64 a, i64 b) {
  if ((a | b) >= 0) return modulo_unsigned(a, b);
  return !b || b == -1 ? 0 : a % b + (a % b && (a ^ b) < 0 ? b : 0);
}
