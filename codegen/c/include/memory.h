// Loads and stores. None touches a byte beyond its first and last active elements.

INLINE T load_T(const E *p) {
  T x;
  __builtin_memcpy(&x, p, sizeof x);
  return x;
}

INLINE void store_T(E *p, T x) { __builtin_memcpy(p, &x, sizeof x); }

INLINE T load_one_T(const E *p) {
  E x;
  __builtin_memcpy(&x, p, sizeof x);
  return splat_T(x);
}

INLINE void store_one_T(E *p, T x) {
  E first = x[0];
  __builtin_memcpy(p, &first, sizeof first);
}

// Idle lanes repeat the first, so they raise no false flag and send no math function down its slow path.
COLD void load_lanes_T(T *x, const E *p, i64 stride, i64 active) {
  for (i64 lane = 0; lane < LANES; lane++) (*x)[lane] = p[lane < active ? lane * stride : 0];
}

COLD void store_lanes_T(E *p, const T *x, i64 stride, i64 active) {
  for (i64 lane = 0; lane < active; lane++) p[lane * stride] = (*x)[lane];
}

INLINE T load_few_T(const E *p, i64 stride, i64 active) {
  T x;
  load_lanes_T(&x, p, stride, active);
  return x;
}

INLINE void store_few_T(E *p, T x, i64 stride, i64 active) { store_lanes_T(p, &x, stride, active); }

INLINE T load_part_T(const E *p, i64 active) { return active == LANES ? load_T(p) : load_few_T(p, 1, active); }

INLINE void store_part_T(E *p, T x, i64 active) {
  if (active == LANES) store_T(p, x);
  else store_few_T(p, x, 1, active);
}

// A store that may bypass the caches, if its address has none of the bits of `misaligned`.
INLINE void stream_T(E *p, T x, i64 active, i64 misaligned) { store_part_T(p, x, active); }

ROUTINE void load_all_lanes_T(T *x, const E *p, i64 stride) { *x = (T){{{n:p[n * stride]}}}; }

// So many lanes are worth a call: GCC 12 takes a minute over a few hundred such loads in line.
INLINE T load_strided_T(const E *p, i64 stride, i64 active) {
  if (active != LANES) return load_few_T(p, stride, active);
  if (LANES < 32) return (T){{{n:p[n * stride]}}};
  T x;
  load_all_lanes_T(&x, p, stride);
  return x;
}

// The step is in bytes, and need not be a multiple of the element's size.
INLINE T load_unaligned_T(const void *p, i64 step, i64 active) {
  struct __attribute__((packed)) loose { E whole; };
  if (active == LANES) return (T){{{n:((const struct loose *)((const char *)p + n * step))->whole}}};
  return (T){{{n:((const struct loose *)((const char *)p + (n < active) * n * step))->whole}}};
}

// GCC 12 takes minutes over a hundred stores of bytes at a stride that it does not know.
INLINE void store_strided_T(E *p, T x, i64 stride, i64 active) {
  if (active == LANES && (LANES < 32 || __builtin_constant_p(stride))) {{n:p[n * stride] = x[n]}};
  else store_few_T(p, x, stride, active);
}

INLINE T load_reversed_T(const E *p, i64 active) {
  if (active < LANES) return load_few_T(p, -1, active);
  T x = load_T(p - (LANES - 1));
  return SHUFFLE(I, x, x, {{n:LANES - 1 - n}});
}

// Loads the `number`-th vector of a run of `count` elements.
INLINE T load_run_T(const E *p, i64 number, i64 count) {
  return count > number * LANES ? load_part_T(p + number * LANES, minimum_i64(LANES, count - number * LANES)) : load_one_T(p);
}

INLINE T load_every2_T(const E *p, i64 active) {
  if (active < LANES) return SHUFFLE(I, load_run_T(p, 0, 2 * active - 1), load_run_T(p, 1, 2 * active - 1), {{n:2 * n}});
  return SHUFFLE(I, load_T(p), load_T(p + LANES - 1), {{n:2 * n + (2 * n >= LANES)}});
}

// Three is prime to the lanes, so the wanted elements of two vectors lie in different lanes, and a blend joins them.
INLINE T load_every3_T(const E *p, i64 active) {
  if (active < LANES) return load_few_T(p, 3, active);
  if (LANES <= 4) return SHUFFLE(I, SHUFFLE(I, load_T(p), load_T(p + LANES), {{n:3 * n % (2 * LANES)}}), load_T(p + 2 * LANES - 2), {{n:3 * n < 2 * LANES ? n : 3 * n + 2 - LANES}});
  T both = SHUFFLE(I, load_T(p), load_T(p + LANES), {{n:n % 3 ? n + LANES : n}}), last = load_T(p + 2 * LANES - 2);
  T head = SHUFFLE(I, both, both, {{n:3 * n % LANES}}), tail = SHUFFLE(I, last, last, {{n:(3 * n + 2) % LANES}});
  return SHUFFLE(I, head, tail, {{n:3 * n < 2 * LANES ? n : n + LANES}});
}

INLINE T load_every4_T(const E *p, i64 active) {
  if (active < LANES) return load_few_T(p, 4, active);
  T low = load_every2_T(p, LANES), high = load_every2_T(p + 2 * LANES - 2, LANES);
  return SHUFFLE(I, low, high, {{n:2 * n + (2 * n >= LANES)}});
}

INLINE T zip_low_T(T a, T b) { return SHUFFLE(I, a, b, {{n:n / 2 + n % 2 * LANES}}); }

INLINE T zip_high_T(T a, T b) { return SHUFFLE(I, a, b, {{n:(n + LANES) / 2 + n % 2 * LANES}}); }

// Shuffles within 16 bytes are single instructions, and so are those that move 16 bytes whole. The squares of that size
// are transposed first, each in its place, and then trade places.
INLINE void transpose_T(T *rows) {
  enum { SIDE = 128 / BITS < LANES ? 128 / BITS : LANES, SQUARES = LANES / SIDE };
#define ZIP_LANES(a, b, high) SHUFFLE(I, a, b, {{n:n / SIDE * SIDE + (n % SIDE + high * SIDE) / 2 + n % 2 * LANES}})
#define ZIP_SQUARES(a, b, high) SHUFFLE(I, a, b, {{n:(n / SIDE + high * SQUARES) / 2 * SIDE + n % SIDE + n / SIDE % 2 * LANES}})
#define FIRST(row) ((row) / SIDE * SIDE + (row) % SIDE / 2)
#pragma GCC unroll 4
  for (int done = 1; done < SIDE; done *= 2) {
    T old[LANES] = {{{n:rows[n]}}};
    {{n:rows[n] = ZIP_LANES(old[FIRST(n)], old[FIRST(n) + SIDE / 2], (n % 2))}};
  }
#pragma GCC unroll 4
  for (int done = 1; done < SQUARES; done *= 2) {
    T old[LANES] = {{{n:rows[n]}}};
    {{n:rows[n] = ZIP_SQUARES(old[n / SIDE / 2 * SIDE + n % SIDE], old[n / SIDE / 2 * SIDE + n % SIDE + LANES / 2], (n / SIDE % 2))}};
  }
#undef ZIP_LANES
#undef ZIP_SQUARES
#undef FIRST
}

// Copies a matrix that is contiguous down its columns into one that is contiguous along its rows.
ROUTINE void copy_transposed_T(E *to, i64 to_row, const E *from, i64 from_column, i64 rows, i64 columns) {
  for (i64 first = 0; first < rows; first += 4 * LANES) {
    for (i64 j = 0; j < columns; j += LANES) {
      for (i64 i = first; i < minimum_i64(rows, first + 4 * LANES); i += LANES) {
        const i64 height = minimum_i64(LANES, rows - i), width = minimum_i64(LANES, columns - j);
        const E *corner = from + j * from_column + i;
        if (height < LANES || width < LANES) {
          for (i64 row = 0; row < height; row++)
            for (i64 column = 0; column < width; column++) to[(i + row) * to_row + j + column] = corner[column * from_column + row];
          continue;
        }
        T square[LANES] = {{{n:load_T(corner + n * from_column)}}};
        {{n:prefetch_T(corner, (n + 2 * LANES) * from_column + LANES - 1)}};
        transpose_T(square);
        {{n:store_T(to + (i + n) * to_row + j, square[n])}};
      }
    }
  }
}

// Stores only the lanes that differ from `old`, since the other elements may be another thread's.
INLINE void store_changed_strided_T(E *p, T x, T old, i64 stride, i64 active) {
  u64 lanes = set_lanes_I((I)x != (I)old) & (active < 64 ? (1ull << active) - 1 : -1ull);
  for (; lanes; lanes &= lanes - 1) p[__builtin_ctzll(lanes) * stride] = x[__builtin_ctzll(lanes)];
}

INLINE void store_changed_T(E *p, T x, T old, i64 active) { store_changed_strided_T(p, x, old, 1, active); }

// Stores the `number`-th vector of a run of `count` elements.
INLINE void store_run_T(E *p, T x, i64 number, i64 count) {
  if (count > number * LANES) store_part_T(p + number * LANES, x, minimum_i64(LANES, count - number * LANES));
}

INLINE void store_zipped2_T(E *p, T a, T b, i64 active) {
  store_run_T(p, zip_low_T(a, b), 0, 2 * active);
  store_run_T(p, zip_high_T(a, b), 1, 2 * active);
}

INLINE void store_zipped3_T(E *p, T a, T b, T c, i64 active) {
#define ZIP3(at) SHUFFLE(I, \
    SHUFFLE(I, a, b, {{n:(at + n) / 3 + ((at + n) % 3 == 1) * LANES}}), c, \
    {{n:(at + n) % 3 == 2 ? (at + n) / 3 + LANES : n}})
  store_run_T(p, ZIP3(0), 0, 3 * active);
  store_run_T(p, ZIP3(LANES), 1, 3 * active);
  store_run_T(p, ZIP3(2 * LANES), 2, 3 * active);
#undef ZIP3
}

INLINE void store_zipped4_T(E *p, T a, T b, T c, T d, i64 active) {
  store_zipped2_T(p, zip_low_T(a, c), zip_low_T(b, d), minimum_i64(LANES, 2 * active));
  if (2 * active > LANES) store_zipped2_T(p + 2 * LANES, zip_high_T(a, c), zip_high_T(b, d), 2 * active - LANES);
}

INLINE T gather_T(const E *p, i64xN at, i64 active) {
  at = where_active_i64xN(active, at, splat_i64xN(at[0]));
  return (T){{{n:p[at[n]]}}};
}

INLINE T narrow_gather_T(const E *p, i32xN at, i64 active) {
  at = where_active_i32xN(active, at, splat_i32xN(at[0]));
  return (T){{{n:p[at[n]]}}};
}

INLINE void scatter_FOLD_T(E *p, i64xN at, T x, i64 active) {
  const i64 places[LANES] = {{{n:at[n]}}};
  const E values[LANES] = {{{n:x[n]}}};
#pragma GCC unroll 8
  for (i64 lane = 0; lane < LANES; lane++)
    if (lane < active) p[places[lane]] = FOLD_S((S){p[places[lane]]}, (S){values[lane]})[0];
}

COLD void raise_cell_by_lanes_U(E *p, const T *x, i64 active) {
  for (i64 lane = 0; lane < active; lane++)
    for (E old = 0; old < (*x)[lane] && !__atomic_compare_exchange_n(p, &old, (*x)[lane], 0, __ATOMIC_RELAXED, __ATOMIC_RELAXED);) continue;
}

// Leaves the largest lane in a cell that threads share, unless the cell is larger. Nearly always, all lanes are 0.
INLINE void raise_cell_U(E *p, T x, i64 active) {
  if (__builtin_expect(!any_I((I)(x != 0)), 1)) return;
  const T copy = x;
  raise_cell_by_lanes_T(p, &copy, active);
}

INLINE void scatter_where_T(E *p, i64xN at, T x, i64xN mask) {
  for (u64 lanes = set_lanes_i64xN(mask); lanes; lanes &= lanes - 1) p[at[__builtin_ctzll(lanes)]] = x[__builtin_ctzll(lanes)];
}

INLINE void prefetch_T(const E *p, i64 ahead) {
  __builtin_prefetch((const void *)((__UINTPTR_TYPE__)p + ahead * sizeof(E)));
}

INLINE void prefetch_unless_streamed_T(const E *p, i64 ahead, i64 misaligned) {
  if (misaligned < 0) prefetch_T(p, ahead);
}
