// AVX2. See x86.h for the notation.

INLINE T [[rint|floor|ceil|trunc]]_F(T x) {
  __asm__("vroundp$s $[[8|9|10|11]], %1, %0" : "=v"(x) : "v"(x));
  return x;
}

INLINE i64 count_lanes_S(T mask) {
  u32 bits;
  __asm__("vpmovmskb %1, %0" : "=r"(bits) : "x"(mask));
  return __builtin_popcount(bits) / (BITS / 8u);
}

INLINE int any_S(T mask) {
  int bits;
  __asm__("vpmovmskb %1, %0" : "=r"(bits) : "x"(mask));
  return bits != 0;
}

INLINE T [[maximum|minimum]]_F(T a, T b) {
  __asm__("vblendvp$s %3, %2, %1, %0" : "=x"(a) : "x"([[larger|smaller]]_T(a, b)), "x"(a), "x"(a != a));
  return a;
}

INLINE T [[maximum|minimum]]_S(T a, T b) {
#if BITS < 64
  __asm__("vp[[max|min]]s$w %2, %1, %0" : "=x"(a) : "x"(a), "x"(b));
  return a;
#else
  return where_T(a [[>|<]] b, a, b);
#endif
}

INLINE T load_part_T(const E *p, i64 active) {
  if (__builtin_expect(active == LANES, 1)) return load_T(p);
#if BITS >= 32
  T x;
  __asm__("vmaskmovp$s %2, %1, %0" : "=x"(x) : "x"((I){{{n:n}}} < splat_I(active)), "m"(*(const char (*)[sizeof(T)])p));
  return where_active_T(active, x, load_one_T(p));
#else
  return load_few_T(p, 1, active);
#endif
}

INLINE void store_changed_T(E *p, T x, T old, i64 active) {
#if BITS >= 32
  const I mask = ((I)x != (I)old) & ((I){{{n:n}}} < splat_I(active));
  __asm__("vmaskmovp$s %2, %1, %0" : "+m"(*(char (*)[sizeof(T)])p) : "x"(mask), "x"(x));
#else
  store_changed_strided_T(p, x, old, 1, active);
#endif
}

INLINE void store_part_T(E *p, T x, i64 active) {
  if (__builtin_expect(active == LANES, 1)) store_T(p, x);
#if BITS >= 32
  else __asm__("vmaskmovp$s %2, %1, %0" : "+m"(*(char (*)[sizeof(T)])p) : "x"((I){{{n:n}}} < splat_I(active)), "x"(x));
#else
  else store_few_T(p, x, 1, active);
#endif
}

INLINE T [[maximum|minimum]]_U(T a, T b) {
#if BITS < 64
  __asm__("vp[[max|min]]u$w %2, %1, %0" : "=x"(a) : "x"(a), "x"(b));
  return a;
#else
  return where_T((I)(a [[>|<]] b), a, b);
#endif
}

// AVX2 converts no 64-bit integers. Each half goes into the mantissa of a power of two, and only their sum rounds.
INLINE T convert_f64xN(I x) {
  const T low = (T)(((U)x & 0xffffffff) | 0x4330000000000000), high = (T)((U)x >> 32 ^ 0x4530000080000000);
  return (high - (0x1p84 + 0x1p63 + 0x1p52)) + low;
}

INLINE T convert_i64xN(f64xN x) {
  if (__builtin_expect(any_T(((T)x & 0x7fffffffffffffff) > 0x4310000000000000), 0)) return __builtin_convertvector(x, T);
  return (T)(trunc_f64xN(x) + 0x1.8p52) - 0x4338000000000000;
}
