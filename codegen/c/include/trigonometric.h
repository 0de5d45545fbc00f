// Circular functions and their inverses. The polynomials are defined in tools/polynomials.py.

// x - n pi, with pi in three parts. This is accurate until `is_huge`.
INLINE T minus_pi_times_F(T x, T n) {
  x = cancel_T(n, splat_T(-3.141592653589793), x);
  x = cancel_T(n, splat_T(BY_WIDTH(0x1.777a5cp-24, -0x1.1a62633145c07p-53)), x);
  return fma_T(n, splat_T(BY_WIDTH(0x1.ee59dap-49, 0x1.f1976b7ed8fbcp-109)), x);
}

INLINE I is_huge_F(T x) { return (I)(absolute_T(x) > (E)BY_WIDTH(0x1p17, 0x1p30)); }

// The C library knows enough digits of pi for any argument.
COLD void huge_lanes_F(T *y, const T *x, double (*function)(double)) {
  I is_huge = is_huge_T(*x);
  for (int lane = 0; lane < LANES; lane++)
    if (is_huge[lane]) (*y)[lane] = function((*x)[lane]);
}

INLINE T with_huge_F(T y, T x, double (*function)(double)) {
  if (__builtin_expect(!any_I(is_huge_T(x)), 1)) return y;
  T lanes = y, arguments = x;
  huge_lanes_T(&lanes, &arguments, function);
  return lanes;
}

// sin(r) for |r| <= pi / 2, negated where the integer in the low bits of `turns` is odd.
INLINE T sin_reduced_F(T r, T turns) {
  T square = r * r;
  return flip_sign_T(fma_T(r * square, sin_polynomial_T(square), r), (I)((U)turns << (BITS - 1)));
}

INLINE T sin_F(T x) {
  extern double sin(double);
  T size = absolute_T(x), turns = fma_T(size, splat_T(0.3183098861837907), rounder_T());
  T y = sin_reduced_T(minus_pi_times_T(size, turns - rounder_T()), turns);
  return with_huge_T(flip_sign_T(y, sign_bit_T(x)), x, sin);
}

INLINE T cos_F(T x) {
  extern double cos(double);
  T size = absolute_T(x), turns = fma_T(size, splat_T(0.3183098861837907), splat_T(0.5)) + rounder_T();
  return with_huge_T(sin_reduced_T(minus_pi_times_T(size, turns - rounder_T() - (E)0.5), turns), x, cos);
}

INLINE T tan_F(T x) {
  extern double tan(double);
  T size = absolute_T(x), quarters = fma_T(size, splat_T(0.6366197723675814), rounder_T());
  T r = minus_pi_times_T(size, (quarters - rounder_T()) * (E)0.5), square = r * r;
  T y = fma_T(r * square, tan_polynomial_T(square), r);
  I is_odd = (I)(((U)quarters & 1) != 0);
  return with_huge_T(flip_sign_T(where_T(is_odd, -1 / where_T(is_odd, y, splat_T(1)), y), sign_bit_T(x)), x, tan);
}

// `quarters` of a half turn, less `angle`.
INLINE T from_right_angles_F(E quarters, T angle) {
  return quarters * (E)1.5707963267948966 - (angle - quarters * (E)BY_WIDTH(-0x1.777a5cp-25, 0x1.1a62633145c07p-54));
}

// arcsin(|x|) up to 1/2, and arccos(|x|) above.
INLINE T arcsin_reduced_F(T size) {
  I is_large = (I)(size > (E)0.5);
  T square = where_T(is_large, fma_T(size, splat_T(-0.5), splat_T(0.5)), size * size);
  T r = where_T(is_large, 2 * sqrt_T(square), size);
  return fma_T(r * square, arcsin_polynomial_T(square), r);
}

INLINE T arcsin_F(T x) {
  T size = absolute_T(x), y = arcsin_reduced_T(size);
  return flip_sign_T(where_T((I)(size > (E)0.5), from_right_angles_T(1, y), y), sign_bit_T(x));
}

INLINE T arccos_F(T x) {
  T size = absolute_T(x), y = arcsin_reduced_T(size);
  T outer = where_T((I)(x < 0), from_right_angles_T(2, y), y);
  return where_T((I)(size > (E)0.5), outer, from_right_angles_T(1, flip_sign_T(y, sign_bit_T(x))));
}

// The angle of the point (x, y) in the first quadrant.
INLINE T first_quadrant_F(T y, T x) {
  I is_steep = (I)(y > x);
  T r = where_T(is_steep, x, y) / where_T(is_steep, y, where_T((I)(x == 0), splat_T(1), x));
  r = where_T((I)(x == y), (T)((I)(x != 0) & (I)splat_T(1)), r);
  T square = r * r, angle = fma_T(r * square, arctan_polynomial_T(square), r);
  return where_T(is_steep, from_right_angles_T(1, angle), angle);
}

INLINE T arctan_F(T x) { return flip_sign_T(first_quadrant_T(absolute_T(x), splat_T(1)), sign_bit_T(x)); }

INLINE T arctan2_F(T y, T x) {
  T angle = first_quadrant_T(absolute_T(y), absolute_T(x));
  return flip_sign_T(where_T((I)x < 0, from_right_angles_T(2, angle), angle), sign_bit_T(y));
}
