// Calls one of NumPy's C functions, which may raise or clear the CPU's flags. It needs flags.c before it.
typedef int numpy_function(void *, void *, void *, void *, void *);

// Returns -1 if the function failed, and otherwise the conditions that it met. The caller's flags stay as they were.
int64_t jitk_watched_call(numpy_function *function, void *a, void *b, void *c, void *d, void *e) {
  const int before = take_flags(), status = function(a, b, c, d, e), met = take_flags();
  raise_flags(before);
  return status < 0 ? -1 : as_numpy_flags(met);
}
