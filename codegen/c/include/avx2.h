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
