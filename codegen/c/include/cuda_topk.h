// TopK by a block of 256 threads: a radix search for the k-th key, one pass that gathers, and a bitonic sort.
// The bits of `order` are those of topk.h.

// Unsigned, and larger for elements that come earlier.
INLINE uBITS key_T(E x, i64 order) {
  return rank_T(splat_T(x), splat_I(order & 1 ? -1 : 0), order & 2 ? ~lowest_I() : lowest_I())[0] ^ lowest_I()[0];
}

// Writes the positions of the first k elements from left to right, `step` words apart.
ROUTINE void first_k_T(i64 *at, int step, const E *row, i64 count, i64 k, i64 order) {
  __shared__ int counts[256], found_digit, found_wanted, found_ties;
  uBITS bound = 0;
  int wanted = k, ties = 0;  // of the keys that match the bound so far
  for (int shift = BITS - 8; shift >= 0; shift -= 8) {
    counts[threadIdx.x] = 0;
    __syncthreads();
    for (i64 i = threadIdx.x; i < count; i += 256) {
      const uBITS key = key_T(row[i], order);
      if ((key ^ bound) >> shift < 256) atomicAdd(&counts[key >> shift & 255], 1);
    }
    __syncthreads();
    const int own = counts[255 - threadIdx.x], above = prefix_add_i32x1(i32x1(own))[0] - own;
    if (above < wanted && wanted <= above + own) found_digit = 255 - threadIdx.x, found_wanted = wanted - above, found_ties = own;
    __syncthreads();
    bound |= (uBITS)found_digit << shift, wanted = found_wanted, ties = found_ties;
  }
  i64 better = 0, tie = order & 4 ? wanted - ties : 0;  // the ties from 0 up to `wanted` are taken
  for (i64 first = 0; first < count; first += 256) {
    const i64 i = first + threadIdx.x;
    const uBITS key = i < count ? key_T(row[i], order) : 0;
    const int flags = (key > bound) | (i < count && key == bound) << 16;
    if (!__syncthreads_or(flags)) continue;
    const i32x1 upto = prefix_add_i32x1(i32x1(flags));
    const int before = upto[0] - flags, all = final_lane_i32x1(upto)[0];
    const i64 own_tie = tie + (before >> 16), ties_taken = own_tie < 0 ? 0 : minimum_i64(own_tie, wanted);
    if (flags == 1 || (flags && 0 <= own_tie && own_tie < wanted)) at[(better + (before & 0xffff) + ties_taken) * step] = i;
    better += all & 0xffff, tie += all >> 16;
  }
  __syncthreads();
}

// Every comparison puts the earlier pair at the lower place, so the places from k on need not exist.
ROUTINE void sort_pairs_T(i64 *pairs, const E *row, i64 k, i64 order) {
  for (i64 run = 1; run < k; run *= 2) {
    for (i64 distance = run; distance; distance /= 2) {
      for (i64 low = threadIdx.x; low < k; low += 256) {
        const i64 high = low ^ (distance == run ? 2 * run - 1 : distance);
        if (high < low || high >= k) continue;
        const i64 a = pairs[2 * low], b = pairs[2 * high];
        const uBITS key = key_T(row[a], order), other = key_T(row[b], order);
        if (key == other ? (a > b) != (order >> 2 & 1) : key < other) pairs[2 * low] = b, pairs[2 * high] = a;
      }
      __syncthreads();
    }
  }
}

INLINE void top_k_T(i64 *pairs, const E *row, const i64 *origins, i64 count, i64 k, i64 order) {
  first_k_T(pairs, 2, row, count, k, order);
  if (order & 8) sort_pairs_T(pairs, row, k, order);
  for (i64 i = threadIdx.x; i < k; i += 256) {
    const i64 at = pairs[2 * i];
    pairs[2 * i] = origins ? origins[at] : at, pairs[2 * i + 1] = ((I)splat_T(row[at]))[0];
  }
}

INLINE void shortlist_T(E *best, i64 *origins, const E *stretch, i64 first, i64 count, i64 k, i64 order) {
  first_k_T(origins, 1, stretch, count, k, order);
  for (i64 i = threadIdx.x; i < k; i += 256) best[i] = stretch[origins[i]], origins[i] += first;
}
