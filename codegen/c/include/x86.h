// Instructions that AVX2 and AVX-512 share. They are spelled in assembly because immintrin.h alone would triple the
// time of a compile. $s is the letter of a float type, $w that of an integer width, and REGISTER(T) is T grown to
// 16 bytes if it is smaller.

INLINE T sqrt_F(T x) {
  __asm__("vsqrtp$s %1, %0" : "=v"(x) : "v"(x));
  return x;
}

INLINE T larger_F(T a, T b) {
  __asm__("vmaxp$s %2, %1, %0" : "=v"(a) : "v"(a), "v"(b));
  return a;
}

INLINE T smaller_F(T a, T b) {
  __asm__("vminp$s %2, %1, %0" : "=v"(a) : "v"(a), "v"(b));
  return a;
}

INLINE T fma_F(T a, T b, T c) {
#ifdef __clang__
#pragma clang fp contract(on)
  return a * b + c;
#elif BITS * LANES == 512
  return __builtin_ia32_vfmaddp$s512_mask(a, b, c, -1, 4);
#elif BITS * LANES == 256
  return __builtin_ia32_vfmaddp$s256(a, b, c);
#else
  return __builtin_ia32_vfmaddp$s(a, b, c);
#endif
}
