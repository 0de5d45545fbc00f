// AVX-512. See x86.h for the notation.

INLINE T [[rint|floor|ceil|trunc]]_F(T x) {
  __asm__("vrndscalep$s $[[8|9|10|11]], %1, %0" : "=v"(x) : "v"(x));
  return x;
}

INLINE u64 set_lanes_S(T mask) {
  u64 bits;
  __asm__("vpmov$w2m %1, %0" : "=k"(bits) : "v"(mask));
  return bits;
}

INLINE int any_S(T mask) { return set_lanes_T(mask) != 0; }

INLINE T [[maximum|minimum]]_S(T a, T b) {
  __asm__("vp[[max|min]]s$w %2, %1, %0" : "=v"(a) : "v"(a), "v"(b));
  return a;
}

INLINE T scale_F(T x, T n) {
  __asm__("vscalefp$s %2, %1, %0" : "=v"(x) : "v"(x), "v"(n));
  return x;
}

INLINE T [[maximum|minimum]]_F(T a, T b) {
  u64 is_number;
  __asm__("vcmpordp$s %0, %0, %1\n\tv[[max|min]]p$s %2, %0, %0%{%1%}" : "+v"(a), "=Yk"(is_number) : "v"(b));
  return a;
}

INLINE T log_reduce_F(T x, T *n) {
  T m, exponent;
  __asm__("vgetexpp$s %1, %0" : "=v"(exponent) : "v"(x));
  __asm__("vgetmantp$s $4, %1, %0" : "=v"(m) : "v"(x));
  T step = (T)(((I)m >= (I)splat_T(2 * (E)0.7071067811865476)) & (I)splat_T(1));
  *n = exponent + step;
  return scale_T(m, -step) - 1;
}

INLINE T load_part_T(const E *p, i64 active) {
  if (__builtin_constant_p(active) && active == LANES) return load_T(p);
  union { T part; REGISTER(T) whole; } x = {load_one_T(p)};
  u64 mask = __builtin_ia32_bzhi_di(-1, active);
  __asm__("vmovdquBITS %1, %0%{%2%}" : "+v"(x.whole) : "m"(*(const char (*)[sizeof(T)])p), "Yk"(mask));
  return x.part;
}

INLINE void store_part_T(E *p, T part, i64 active) {
  union { T part; REGISTER(T) whole; } x = {part};
  u64 mask = __builtin_ia32_bzhi_di(-1, active);
  __asm__("vmovdquBITS %1, %0%{%2%}" : "+m"(*(char (*)[sizeof(T)])p) : "v"(x.whole), "Yk"(mask));
}

INLINE void store_changed_T(E *p, T part, T old, i64 active) {
  union { T part; REGISTER(T) whole; } x = {part};
  u64 mask = __builtin_ia32_bzhi_di(set_lanes_I((I)part != (I)old), active);
  __asm__("vmovdquBITS %1, %0%{%2%}" : "+m"(*(char (*)[sizeof(T)])p) : "v"(x.whole), "Yk"(mask));
}

INLINE iWIDTHxN truncateWIDTH_S(T part) {
  union { T part; REGISTER(T) whole; } x = {part};
  union { iWIDTHxN part; REGISTER(iWIDTHxN) whole; } y;
  __asm__("vpmov$w$W %1, %0" : "=v"(y.whole) : "v"(x.whole));
  return y.part;
}
