// Exponentials, logarithms and what is built on them. The polynomials are defined in tools/polynomials.py.

// e^r - 1, for |r| <= ln(2) / 2.
INLINE T expm1_reduced_F(T r) { return fma_T(r * r, exp_polynomial_T(r), r); }

INLINE T nearest_log2_F(T x) { return fma_T(x, splat_T(1.4426950408889634), rounder_T()) - rounder_T(); }

// x - n ln(2). The first part of the constant is short, so its product is exact.
INLINE T minus_ln2_times_F(T x, T n) {
  T rough = fma_T(n, splat_T(BY_WIDTH(-0x1.62e4p-1, -0x1.62e42fee00000p-1)), x);
  return fma_T(n, splat_T(BY_WIDTH(-0x1.7f7d1cp-20, -0x1.a39ef35793c76p-33)), rough);
}

// e^(x + tail) * 2^shift. Lanes that underflow to 0 are kept out of the arithmetic, which they would slow down.
INLINE T exp_extended_F(T x, T tail, E shift) {
  I is_zero = (I)(x < BY_WIDTH(-104, -746));
  x = (T)(~is_zero & (I)x);
  // Only `n` is limited, so infinity passes through without raising the flag for overflow.
  T n = nearest_log2_T(smaller_T(splat_T(BY_WIDTH(90, 711)), x)), r = minus_ln2_times_T(x, n) + tail;
  return (T)(~is_zero & (I)scale_T(1 + expm1_reduced_T(r), n + shift));
}

INLINE T exp_F(T x) { return exp_extended_T(x, splat_T(-0.0), -0.0); }

INLINE T masked_exp_F(T x) { return any_I(~(I)(x < BY_WIDTH(-104, -746))) ? exp_T(x) : splat_T(0); }

INLINE T exp2_F(T x) {
  x = larger_T(splat_T(BY_WIDTH(-151, -1076)), smaller_T(splat_T(BY_WIDTH(129, 1025)), x));
  T n = x + rounder_T() - rounder_T();
  return scale_T(1 + expm1_reduced_T((x - n) * (E)0.6931471805599453), n);
}

// e^x - 1, for x that cannot overflow.
INLINE T expm1_moderate_F(T x) {
  T n = nearest_log2_T(x), power = power_of_two_T(n);
  return fma_T(power, expm1_reduced_T(minus_ln2_times_T(x, n)), power - 1);
}

INLINE T expm1_F(T x) {
  T y = where_T((I)(x == 0), x, expm1_moderate_T(larger_T(splat_T(-40), smaller_T(splat_T(40), x))));
  return any_I((I)(x > 40)) ? where_T((I)(x > 40), exp_T(x), y) : y;
}

INLINE T tanh_F(T x) {
  T size = smaller_T(splat_T(BY_WIDTH(10, 20)), absolute_T(x)), e = expm1_moderate_T(size + size);
  return flip_sign_T(e / (e + 2), sign_bit_T(x));
}

// The slope of tanh. It starts as tanh does, so that a kernel with both works out one exponential.
INLINE T sech_squared_F(T x) {
  T limit = splat_T(BY_WIDTH(10, 20)), size = smaller_T(limit, absolute_T(x)), e = expm1_moderate_T(size + size);
  T y = 4 * (e + 1) / ((e + 2) * (e + 2));
  I is_far = (I)(absolute_T(x) > limit);
  return any_I(is_far) ? where_T(is_far, exp_extended_T(-2 * smaller_T(splat_T(400), absolute_T(x)), splat_T(-0.0), 2), y) : y;
}

INLINE T sinh_F(T x) {
  T size = absolute_T(x), e = expm1_moderate_T(smaller_T(splat_T(40), size)), y = (E)0.5 * (e + e / (e + 1));
  if (any_I((I)(size > 40))) y = where_T((I)(size > 40), exp_extended_T(size, splat_T(-0.0), -1), y);
  return flip_sign_T(y, sign_bit_T(x));
}

INLINE T cosh_F(T x) {
  T half = exp_extended_T(absolute_T(x), splat_T(-0.0), -1);
  return half + (E)0.25 / smaller_T(splat_T(0x1p60), half);
}

// Writes a positive finite x as (1 + f) * 2^n, with 1 + f between sqrt(1/2) and sqrt(2), and returns f.
INLINE T log_reduce_F(T x, T *n) {
  I is_subnormal = (I)((T)((I)x & (I)splat_T(__builtin_inf())) == 0);
  U lowest = (U)splat_T(0.7071067811865476), one = (U)splat_T(1);
  U bits = (U)where_T(is_subnormal, (T)(is_subnormal & (I)x) * (E)0x1p60, x) + (one - lowest);
  T bias = where_T(is_subnormal, rounder_T() + BY_WIDTH(187, 1083), rounder_T() + BY_WIDTH(127, 1023));
  *n = (T)((bits >> BY_WIDTH(23, 52)) + (U)rounder_T()) - bias;
  return (T)((bits & BY_WIDTH(0x7fffff, 0xfffffffffffff)) + lowest) - 1;
}

// Corrects the logarithm `y` where x is not positive and finite. No NaN is ordered, since that would raise a flag.
INLINE T log_edges_F(T x, T y) {
  T infinity = splat_T(__builtin_inf()), power = (T)((I)x & (I)-infinity);
  if (!any_I((I)(power <= 0) | (I)(power == infinity))) return y;
  // -1 / 0 and 0 / 0 give both NumPy's results and its flags.
  I is_edge = (I)(where_T((I)(x == x), x, infinity) <= 0);
  T edge = (T)((I)(x == 0) & (I)splat_T(-1)) / (T)(~is_edge & (I)splat_T(1));
  return where_T(is_edge, edge, where_T((I)(absolute_T(power) == infinity), x, y));
}

// With s = f / (2 + f), log(1 + f) = 2 atanh(s) = 2s + s^3 (2/3 + s^2 P(s^2)), and 2s = f - s f.
INLINE T log_F(T x) {
  T n, f = log_reduce_T(x, &n), s = f / (2 + f), z = s * s;
  T small = fma_T(-s, fma_T(-z, fma_T(z, log_polynomial_T(z), splat_T(2.0 / 3)), f), f);
  return log_edges_T(x, fma_T(n, splat_T(0.6931471805599453), small));
}

// log(x) as an unevaluated sum, about 10 bits more precise than the type, for positive finite x.
INLINE T log_extended_F(T x, T *tail) {
  T n, f = log_reduce_T(x, &n), d = 2 + f, inverse = 1 / d, s = f * inverse;
  T s_low = fma_T(-s, f - (d - 2), cancel_T(-s, d, f)) * inverse;
  T z = s * s, cube = z * s, cube_low = fma_T(product_error_T(s, s, z), s, product_error_T(z, s, cube));
  T two_thirds = splat_T(2.0 / 3), third = cube * two_thirds;
  T rest = fma_T(z, log_precise_polynomial_T(z), splat_T(BY_WIDTH(-0x1.555556p-26, 0x1.5555555555555p-55)));
  T low = fma_T(cube, rest, fma_T(cube_low, two_thirds, product_error_T(cube, two_thirds, third)));
  low = fma_T(s_low + s_low, fma_T(z, z, z) + 1, low);
  T whole = n * (E)BY_WIDTH(0x1.62e4p-1, 0x1.62e42fee00000p-1), first = whole + (s + s), second = first + third;
  low += (whole - first + (s + s)) + (first - second + third);
  low = fma_T(n, splat_T(BY_WIDTH(0x1.7f7d1cp-20, 0x1.a39ef35793c76p-33)), low);
  T head = second + low;
  *tail = second - head + low;
  return head;
}

// Precise enough that a power of the base gives a whole number.
INLINE T log_times_F(T x, E factor, E factor_tail) {
  T tail, head = log_extended_T(x, &tail), y = head * factor;
  return log_edges_T(x, y + fma_T(tail, splat_T(factor), fma_T(head, splat_T(factor_tail), product_error_T(head, splat_T(factor), y))));
}

INLINE T log2_F(T x) { return log_times_T(x, 1.4426950408889634, BY_WIDTH(1.925963033500011e-08, 2.0355273740931033e-17)); }

INLINE T log10_F(T x) { return log_times_T(x, 0.4342944819032518, BY_WIDTH(-1.0103049952192578e-08, 1.098319650216765e-17)); }

INLINE T log1p_F(T x) {
  T sum = 1 + x, lost = x - (sum - 1);
  T correction = (T)((I)(sum > 0) & (I)(sum < (E)0x1p60) & (I)(lost / sum));
  return where_T((I)(sum == 1), x, log_T(sum) + correction);
}

INLINE T arcsinh_F(T x) {
  T size = absolute_T(x), capped = smaller_T(splat_T(0x1p30), size), square = capped * capped;
  I is_large = (I)(size > (E)0x1p30);
  T y = log1p_T(where_T(is_large, size - 1, size + square / (1 + sqrt_T(1 + square))));
  return flip_sign_T(y + (T)(is_large & (I)splat_T(0.6931471805599453)), sign_bit_T(x));
}

INLINE T arccosh_F(T x) {
  T above = x - 1;
  I is_large = (I)(x > (E)0x1p30);
  T y = log1p_T(where_T(is_large, above, above + sqrt_T(fma_T(above, above, above + above))));
  return (T)((I)(x < 1) | (I)(y + (T)(is_large & (I)splat_T(0.6931471805599453))));
}

INLINE T arctanh_F(T x) {
  T size = absolute_T(x), y = (E)0.5 * log1p_T((size + size) / (1 - size));
  return (T)((I)(size > 1) | (I)flip_sign_T(y, sign_bit_T(x)));
}

// |x|^y for finite, non-zero x.
INLINE T power_of_size_F(T size, T y) {
  T tail, head = log_extended_T(size, &tail);
  y = larger_T(splat_T(-0x1p70), smaller_T(splat_T(0x1p70), y));
  T product = y * head, low = fma_T(y, tail, product_error_T(y, head, product));
  return exp_extended_T(product, (T)((I)(absolute_T(product) < 1000) & (I)low), -0.0);
}

INLINE T power_F(T x, T y) {
  T size = absolute_T(x), infinity = splat_T(__builtin_inf()), result = power_of_size_T(size, y);
  if (__builtin_expect(!any_I(~((I)(x > 0) & (I)(x < infinity) & (I)(y == y))), 1)) return result;
  I is_extreme = (I)(size == 0) | (I)(size == infinity), is_whole = (I)(y == rint_T(y));
  I is_odd = is_whole & (I)(y * (E)0.5 != rint_T(y * (E)0.5));
  result = where_T(is_extreme, (T)(((I)(size == 0) ^ (I)(y > 0)) & (I)infinity), result);
  I has_no_root = (I)(x < 0) & ~is_whole & ~is_extreme, is_undefined = has_no_root | (I)(x != x) | (I)(y != y);
  flag_division_I((I)(size == 0) & (I)(y < 0));
  flag_invalid_I(has_no_root);
  result = (T)(is_undefined | (I)flip_sign_T(result, sign_bit_T(x) & is_odd));
  return where_T((I)(x == 1) | (I)(y == 0), splat_T(1), result);
}

INLINE T cbrt_F(T x) {
  T size = absolute_T(x), n, f = log_reduce_T(size, &n), third = n * (E)(1.0 / 3) + rounder_T() - rounder_T();
  T reduced = (1 + f) * power_of_two_T(n - 3 * third), y = exp_T(log_T(reduced) * (E)(1.0 / 3));
  T square = y * y, excess = fma_T(product_error_T(y, y, square), y, cancel_T(square, y, -reduced));
  y = (y - excess / (3 * square)) * power_of_two_T(third);
  return where_T((I)(size > 0) & is_finite_T(x), flip_sign_T(y, sign_bit_T(x)), x);
}
