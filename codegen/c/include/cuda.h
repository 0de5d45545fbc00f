// What a team of threads does together. Each thread has LANES consecutive lanes, and `active` counts the team's.

INLINE T where_T(I mask, T a, T b) { return T({{n:mask[n] ? a[n] : b[n]}}); }

INLINE T ramp_Z(i64 start, i64 step) { return T({{n:(u64)start + (u64)step * (threadIdx.x * LANES + n)}}); }

INLINE T where_active_T(i64 active, T a, T b) { return T({{n:threadIdx.x * LANES + n < (u32)active ? a[n] : b[n]}}); }

INLINE T load_strided_T(const E *p, i64 stride, i64 active) {
  const u32 first = threadIdx.x * LANES;
  return T({{n:first + n < (u32)active ? p[(first + n) * stride] : 0}});
}

INLINE void store_strided_T(E *p, T x, i64 stride, i64 active) {
  const u32 first = threadIdx.x * LANES;
#pragma unroll
  for (int lane = 0; lane < LANES; lane++)
    if (first + lane < (u32)active) p[(first + lane) * stride] = x[lane];
}

// Whether this thread's lanes can be moved by one instruction.
INLINE bool is_whole_T(const E *p, i64 active) { return (threadIdx.x + 1) * LANES <= (u32)active && (u64)p % alignof(T) == 0; }

INLINE T load_part_T(const E *p, i64 active) { return is_whole_T(p, active) ? ((const T *)p)[threadIdx.x] : load_strided_T(p, 1, active); }

INLINE void store_part_T(E *p, T x, i64 active) {
  if (is_whole_T(p, active)) ((T *)p)[threadIdx.x] = x;
  else store_strided_T(p, x, 1, active);
}

INLINE T load_T(const E *p) { return load_part_T(p, 1024 * LANES); }

INLINE void store_T(E *p, T x) { store_part_T(p, x, 1024 * LANES); }

INLINE T load_one_T(const E *p) { return splat_T(*p); }

// The other threads may not have read the old value yet.
INLINE void store_one_T(E *p, T x) {
  sync_team();
  if (threadIdx.x == 0) *p = x[0];
}

INLINE T load_reversed_T(const E *p, i64 active) { return load_strided_T(p, -1, active); }

INLINE T load_everyWIDTH_T(const E *p, i64 active) { return load_strided_T(p, WIDTH, active); }

INLINE void store_zipped2_T(E *p, T a, T b, i64 active) { store_strided_T(p, a, 2, active), store_strided_T(p + 1, b, 2, active); }

INLINE void store_zipped3_T(E *p, T a, T b, T c, i64 active) {
  store_strided_T(p, a, 3, active), store_strided_T(p + 1, b, 3, active), store_strided_T(p + 2, c, 3, active);
}

INLINE void store_zipped4_T(E *p, T a, T b, T c, T d, i64 active) {
  store_strided_T(p, a, 4, active), store_strided_T(p + 1, b, 4, active), store_strided_T(p + 2, c, 4, active), store_strided_T(p + 3, d, 4, active);
}

INLINE T gather_T(const E *p, i64xN at, i64 active) { return T({{n:threadIdx.x * LANES + n < (u32)active ? p[at[n]] : 0}}); }

// A warp takes one tile of a scatter from its end, and puts each element at the front of its owner's list.
INLINE void link_by_owner_T(const E *places, i32 *links, i32 *heads, i64 begin, i64 end, i64 owners) {
  const int thread = threadIdx.x, count = end - begin;
  places += begin, links += begin, heads += begin;
  for (int owner = thread; owner < owners; owner += 32) heads[owner] = -1;
  for (int first = (count - 1) & ~31; first >= 0; first -= 32) {
    const int i = first + thread, owner = i < count ? places[i] & (owners - 1) : -1;
    const u32 same = __match_any_sync(ALL_THREADS, owner), later = same >> thread >> 1;
    __syncwarp();
    if (i < count) links[i] = later ? i + __ffs(later) : heads[owner];
    __syncwarp();
    if (i < count && __ffs(same) == thread + 1) heads[owner] = i;
  }
}

INLINE void deliver_FOLD_T(const E *data, const i64 *places, const i32 *links, const i32 *heads, E *p, i64 owner, i64, i64 count, i64 owners) {
  for (i64 tile = 0; tile < count; tile += owners) {
    for (int i = heads[tile + owner]; i >= 0; i = links[tile + i]) {
      E *place = p + places[tile + i];
      *place = FOLD_S(S(*place), S(data[tile + i]))[0];
    }
  }
}

// By a block of 256 threads. The extra column puts those of the square in different banks.
INLINE void copy_transposed_T(E *to, i64 to_row, const E *from, i64 from_column, i64 rows, i64 columns) {
  __shared__ E square[32][33];
  const int across = threadIdx.x % 32;
  for (i64 i = 0; i < rows; i += 32) {
    for (i64 j = 0; j < columns; j += 32) {
      for (int down = threadIdx.x / 32; down < 32; down += 8)
        if (i + across < rows && j + down < columns) square[down][across] = from[(j + down) * from_column + i + across];
      __syncthreads();
      for (int down = threadIdx.x / 32; down < 32; down += 8)
        if (i + down < rows && j + across < columns) to[(i + down) * to_row + j + across] = square[across][down];
      __syncthreads();
    }
  }
}

INLINE T from_half_f32xN(u16xN half) { return T({{n:widened(half[n])}}); }

INLINE u16xN to_half_F(T x) { return u16xN({{n:narrowed(x[n])}}); }

// The value that another thread of the warp has.
INLINE S from_thread_T(S x, int thread) { return S(__shfl_sync(ALL_THREADS, +x[0], thread)); }

INLINE T across_FOLD_T(T x) {
  __shared__ E of_warps[32];
  const int thread = threadIdx.x % 32, warps = blockDim.x / 32;
  S total = x[0];
#pragma unroll
  for (int lane = 1; lane < LANES; lane++) total = FOLD_S(total, S(x[lane]));
#pragma unroll
  for (int distance = 16; distance; distance /= 2) total = FOLD_S(total, from_thread_S(total, thread ^ distance));
  if (warps > 1) {
    __syncthreads();
    if (thread == 0) of_warps[threadIdx.x / 32] = total[0];
    __syncthreads();
    total = of_warps[thread % warps];
    for (int distance = warps / 2; distance; distance /= 2) total = FOLD_S(total, from_thread_S(total, thread ^ distance));
  }
  return splat_T(from_thread_S(total, 0)[0]);
}

// Each lane folded with all before it.
INLINE T prefix_FOLD_T(T x) {
  __shared__ E of_warps[32];
  const int thread = threadIdx.x % 32;
#pragma unroll
  for (int lane = 1; lane < LANES; lane++) x[lane] = FOLD_S(S(x[lane - 1]), S(x[lane]))[0];
  S total = x[LANES - 1];
#pragma unroll
  for (int distance = 1; distance < 32; distance *= 2) {
    const S earlier = from_thread_S(total, (thread - distance) & 31);
    if (thread >= distance) total = FOLD_S(earlier, total);
  }
  const S before = from_thread_S(total, (thread - 1) & 31);
  if (thread) x = FOLD_T(splat_T(before[0]), x);
  if (blockDim.x > 32) {
    __syncthreads();
    if (thread == 31) of_warps[threadIdx.x / 32] = total[0];
    __syncthreads();
    total = of_warps[0];
    for (u32 warp = 1; warp < threadIdx.x / 32; warp++) total = FOLD_S(total, S(of_warps[warp]));
    if (threadIdx.x >= 32) x = FOLD_T(splat_T(total[0]), x);
  }
  return x;
}

INLINE T final_lane_T(T x) {
  __shared__ E last;
  if (blockDim.x == 32) return splat_T(from_thread_S(S(x[LANES - 1]), 31)[0]);
  __syncthreads();
  if (threadIdx.x == blockDim.x - 1) last = x[LANES - 1];
  __syncthreads();
  return splat_T(last);
}

INLINE T [[maximum|minimum]]_F(T a, T b) { return T({{n:a[n] [[>|<]] b[n] || a[n] != a[n] ? a[n] : b[n]}}); }

// CUDA's own are within 2 ULP for any argument, and are quicker to compile and to run.
// A GPU has no flags for floating-point conditions.
INLINE void flag_FOLD_S(T mask) {}

INLINE T [[exp|log|tanh|sin|cos]]_F(T x) { return T({{n:BY_WIDTH([[exp|log|tanh|sin|cos]]f, [[exp|log|tanh|sin|cos]])(x[n])}}); }

INLINE T tan_F(T x) { return T({{n:tan((f64)x[n])}}); }

INLINE T gammaln_of_negatives_F(T y, T x) { return T({{n:x[n] < 0 ? (x[n] * 2 == x[n] ? x[n] : lgamma((f64)x[n])) : y[n]}}); }
