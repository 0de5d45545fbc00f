// Complex functions from the C library, which is also where NumPy gets them. The compiler merges the two calls that
// the two parts of a result make.

INLINE T [[real|imag]]_FOLD_F(T x, T y) { return (T){{{n:__[[real|imag]]__ __builtin_FOLD(__builtin_complex((f64)x[n], (f64)y[n]))}}}; }

INLINE T [[real|imag]]_cpow_F(T x, T y, T u, T v) {
  return (T){{{n:__[[real|imag]]__ __builtin_cpow(__builtin_complex((f64)x[n], (f64)y[n]), __builtin_complex((f64)u[n], (f64)v[n]))}}};
}

// The bits of cexp. For the usual imaginary argument, its tests take longer than the sine and the cosine.
__attribute__((const))
ROUTINE f64x2 cexp_parts_F(f64 x, f64 y) {
  const _Complex double z = x == 0 ? __builtin_complex(__builtin_cos(y), __builtin_sin(y)) : __builtin_cexp(__builtin_complex(x, y));
  return (f64x2){__real__ z, __imag__ z};
}

INLINE T [[real|imag]]_cexp_F(T x, T y) { return (T){{{n:cexp_parts_S(x[n], y[n])[[[0|1]]]}}}; }
