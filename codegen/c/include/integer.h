// Integer operations with NumPy's results where C has none: overflow, long shifts and division by zero.

INLINE T [[add|subtract|multiply]]_S(T a, T b) { return (T)((U)a [[+|-|*]] (U)b); }

INLINE T fma_Z(T a, T b, T c) { return (T)((U)a * (U)b + (U)c); }

INLINE T negative_Z(T x) { return (T)-(U)x; }

INLINE T absolute_S(T x) { return where_T(x < 0, negative_T(x), x); }

INLINE T absolute_U(T x) { return x; }

INLINE T [[maximum|minimum]]_Z(T a, T b) { return where_T((I)(a [[>|<]] b), a, b); }

INLINE T left_shift_Z(T x, T by) { return (T)((U)x << ((U)by & (BITS - 1))) & (T)((U)by < BITS); }

INLINE T right_shift_U(T x, T by) { return (x >> (by & (BITS - 1))) & (T)(by < BITS); }

INLINE T right_shift_S(T x, T by) { return x >> (T)minimum_U((U)by, splat_U(BITS - 1)); }

INLINE T bitwise_count_U(T x) {
  x -= x >> 1 & (E)0x5555555555555555;
  x = (x & (E)0x3333333333333333) + (x >> 2 & (E)0x3333333333333333);
  x = (x + (x >> 4)) & (E)0x0f0f0f0f0f0f0f0f;
  return x * (E)0x0101010101010101 >> (BITS - 8);
}

// The product of the low halves.
INLINE T multiply_halves_u64xN(T a, T b) { return (a & 0xffffffff) * (b & 0xffffffff); }

// The upper half of the full product.
INLINE T multiply_high_u16xN(T a, T b) {
  return (T)truncate16_i32xN((i32xN)((u32xN)zero_extend32_I((I)a) * (u32xN)zero_extend32_I((I)b) >> 16));
}

INLINE T multiply_high_u32xN(T a, T b) { return (T){{{n:(u64)a[n] * b[n] >> 32}}}; }

INLINE T multiply_high_u64xN(T a, T b) {
  const T middle = multiply_halves_T(a >> 32, b) + (multiply_halves_T(a, b) >> 32);
  return multiply_halves_T(a >> 32, b >> 32) + (middle >> 32) + ((multiply_halves_T(a, b >> 32) + (middle & 0xffffffff)) >> 32);
}

// Float division is exact enough for narrow integers, and unlike integer division it is vectorised. `b` is not 0.
INLINE T quotient_U(T a, T b) {
  f32xN x = __builtin_convertvector((i32xN)zero_extend32_I((I)a), f32xN);
  f32xN y = __builtin_convertvector((i32xN)zero_extend32_I((I)b), f32xN);
  return (T)truncateBITS_i32xN(__builtin_convertvector(x / y, i32xN));
}

INLINE T quotient_u32xN(T a, T b) {
  return __builtin_convertvector(__builtin_convertvector(a, f64xN) / __builtin_convertvector(b, f64xN), T);
}

INLINE T quotient_u64xN(T a, T b) {
  if (any_I((I)((a | b) >> 52 != 0))) return a / b;
  return __builtin_convertvector(__builtin_convertvector(a, f64xN) / __builtin_convertvector(b, f64xN), T);
}

INLINE T floor_divide_U(T a, T b) {
  flag_division_I((I)(b == 0));
  return quotient_T(a, b - (T)(b == 0)) & (T)(b != 0);
}

INLINE T remainder_U(T a, T b) { return (a - floor_divide_T(a, b) * b) & (T)(b != 0); }

INLINE T fmod_U(T a, T b) { return remainder_T(a, b); }

INLINE T rounded_down_S(T a, T b) {
  U x = (U)absolute_T(a), y = (U)absolute_T(b), quotient = floor_divide_U(x, y);
  T rounded_down = (T)(-quotient + (U)(quotient * y != x));
  return where_T((a ^ b) < 0, rounded_down, (T)quotient) & (b != 0);
}

INLINE T floor_divide_S(T a, T b) {
  T quotient = rounded_down_T(a, b);
  flag_overflow_T((a & b & quotient) < 0);
  return quotient;
}

INLINE T remainder_S(T a, T b) { return subtract_T(a, multiply_T(rounded_down_T(a, b), b)) & (b != 0); }

INLINE T fmod_S(T a, T b) {
  T magnitude = (T)remainder_U((U)absolute_T(a), (U)absolute_T(b));
  return where_T(a < 0, negative_T(magnitude), magnitude);
}

INLINE T gcd_Z(T a, T b) {
  U x = (U)absolute_T(a), y = (U)absolute_T(b);
  while (any_I((I)(y != 0))) {
    U rest = remainder_U(x, y - (U)(y == 0));
    x = where_U((I)(y != 0), y, x);
    y = rest;
  }
  return (T)x;
}

INLINE T power_Z(T base, T exponent) {
  U result = splat_U(1), square = (U)base;
  for (U bits = (U)exponent; any_I((I)(bits != 0)); bits >>= 1, square *= square)
    result = where_U((I)((bits & 1) != 0), result * square, result);
  return (T)result;
}

// Compilers vectorise a change of width only if it goes one step at a time.
INLINE i16xN sign_extend16_S(T x) { return __builtin_convertvector(x, i16xN); }

INLINE i32xN sign_extend32_S(T x) { return __builtin_convertvector(__builtin_convertvector(x, i16xN), i32xN); }

INLINE i64xN sign_extend64_S(T x) { return __builtin_convertvector(sign_extend32_T(x), i64xN); }

INLINE i64xN sign_extend64_i32xN(T x) { return __builtin_convertvector(x, i64xN); }

INLINE i16xN zero_extend16_S(T x) { return __builtin_convertvector((U)x, i16xN); }

INLINE i32xN zero_extend32_S(T x) { return __builtin_convertvector(__builtin_convertvector((U)x, u16xN), i32xN); }

INLINE i64xN zero_extend64_S(T x) { return __builtin_convertvector(zero_extend32_T(x), i64xN); }

INLINE i64xN zero_extend64_i32xN(T x) { return __builtin_convertvector((U)x, i64xN); }

INLINE i32xN truncate32_S(T x) { return __builtin_convertvector(x, i32xN); }

INLINE i16xN truncate16_S(T x) { return __builtin_convertvector(__builtin_convertvector(x, i32xN), i16xN); }

INLINE i8xN truncate8_S(T x) { return __builtin_convertvector(truncate16_T(x), i8xN); }

INLINE i8xN truncate8_i16xN(T x) { return __builtin_convertvector(x, i8xN); }

INLINE T add_overflows_S(T a, T b) { return ((a ^ add_T(a, b)) & (b ^ add_T(a, b))) < 0; }

INLINE T wrap_index_S(T index, T extent) { return add_T(index, extent & (index < 0)); }

INLINE T subtract_overflows_S(T a, T b) { return ((a ^ b) & (a ^ subtract_T(a, b))) < 0; }

// It may err on the safe side.
INLINE T multiply_overflows_S(T a, T b) {
  return absolute_f64xN(__builtin_convertvector(a, f64xN) * __builtin_convertvector(b, f64xN)) > 0x1.fffffp62;
}
