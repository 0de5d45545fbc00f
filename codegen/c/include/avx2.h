// AVX2. See x86.h for the notation.

INLINE T rint_F(T x) {
  __asm__("vroundp$s $8, %1, %0" : "=v"(x) : "v"(x));
  return x;
}

INLINE T floor_F(T x) {
  __asm__("vroundp$s $9, %1, %0" : "=v"(x) : "v"(x));
  return x;
}

INLINE T ceil_F(T x) {
  __asm__("vroundp$s $10, %1, %0" : "=v"(x) : "v"(x));
  return x;
}

INLINE T trunc_F(T x) {
  __asm__("vroundp$s $11, %1, %0" : "=v"(x) : "v"(x));
  return x;
}

INLINE int any_S(T mask) {
  int bits;
  __asm__("vpmovmskb %1, %0" : "=r"(bits) : "x"(mask));
  return bits != 0;
}
