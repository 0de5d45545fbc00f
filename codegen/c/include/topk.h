// The k first elements of a row in some order, at a cost that hardly depends on the data. One pass takes the maxima of
// small groups. The k-th largest of those is a threshold that few elements reach, and only those are looked at again.

// Integers that are larger for elements that come earlier. `flip` is -1 to put the smallest first.
INLINE I rank_S(T x, I flip, I of_nan) { return x ^ flip; }

INLINE I rank_F(T x, I flip, I of_nan) {
  const I sign = (I)x >> (BITS - 1);
  return where_I((I)(x != x), of_nan, (((I)absolute_T(x) ^ sign) - sign) ^ flip);
}

INLINE T lowest_S(void) { return (T)(splat_U(1) << (BITS - 1)); }

// A bound that at least k keys reach and at most k exceed, found by bisection. `keys` has room for a vector more.
ROUTINE E threshold_S(E *keys, i64 count, i64 k) {
  store_T(keys + count, splat_T(keys[0]));
  T least = load_T(keys), most = least;
  for (i64 i = LANES; i < count; i += LANES) least = minimum_T(least, load_T(keys + i)), most = maximum_T(most, load_T(keys + i));
  E low = across_minimum_T(least)[0], high = across_maximum_T(most)[0];
  store_T(keys + count, lowest_T());
  while (low < high) {
    const E middle = (low | high) - ((low ^ high) >> 1);
    T reached = {0};
    for (i64 i = 0; i < count; i += LANES) reached -= load_T(keys + i) >= middle;
    const i64 total = across_add_T(reached)[0];
    if (total == k) return middle;
    low = total > k ? middle : low, high = total > k ? high : middle - 1;
  }
  return low;
}

// A stable merge sort, the largest key first. Both arrays have room for as many entries again. It gives the positions.
ROUTINE ptr sort_by_key_S(E *keys, i64 *at, i64 count) {
  E *other_keys = keys + count;
  i64 *other_at = at + count;
  for (i64 run = 1; run < count; run *= 2) {
    for (i64 start = 0; start < count; start += 2 * run) {
      const i64 middle = minimum_i64(start + run, count), stop = minimum_i64(middle + run, count);
      i64 left = start, right = middle, to = start;
      for (; left < middle && right < stop; to++) {
        const i64 is_right = keys[right] > keys[left], from = left + (-is_right & (right - left));
        other_keys[to] = keys[from], other_at[to] = at[from];
        right += is_right, left += 1 - is_right;
      }
      for (i64 from = left < middle ? left : right; to < stop; to++, from++) other_keys[to] = keys[from], other_at[to] = at[from];
    }
    E *merged_keys = other_keys;
    i64 *merged_at = other_at;
    other_keys = keys, other_at = at, keys = merged_keys, at = merged_at;
  }
  return at;
}

// Gives the positions of the first k elements: in the order asked for, or else from left to right.
// `order` has the bits below. `depth` is the size of a group, and `room` the entries of each of the three scratch arrays.
ROUTINE ptr select_T(const E *row, i64 count, i64 k, i64 order, i64 depth, i64 room, i64 *scratch) {
  enum { SMALLEST = 1, NAN_FIRST = 2, LATER_TIES_FIRST = 4, SORTED = 8 };
  const I flip = splat_I(order & SMALLEST ? -1 : 0), of_nan = order & NAN_FIRST ? ~lowest_I() : lowest_I();
  const i64 direction = order & LATER_TIES_FIRST ? -1 : 1, span = depth * LANES, blocks = (count + span - 1) / span;
  i64 *at = scratch, found = 0, ties = 0;
  iBITS *keys = (iBITS *)(scratch + room), *maxima = (iBITS *)(scratch + 2 * room);
  for (i64 block = 0, i = 0; block < blocks; block++) {
    I most = lowest_I();
    for (const i64 stop = minimum_i64(i + span, count - LANES + 1); i < stop; i += LANES) {
      prefetch_T(row + i, 1024);
      most = maximum_I(most, rank_T(load_T(row + i), flip, of_nan));
    }
    if (block == blocks - 1 && i < count) most = where_active_I(count - i, maximum_I(most, rank_T(load_part_T(row + i, count - i), flip, of_nan)), most);
    store_I(maxima + block * LANES, most);
  }
  // The last stretch of a row may have fewer groups than k. All of it is then looked at again.
  iBITS bound = blocks * LANES < k ? lowest_I()[0] : threshold_I(maxima, blocks * LANES, k);
  // Candidates are gathered in the order of ties, so no more than k that merely equal the bound are needed.
  for (i64 turn = 0; turn < blocks; turn++) {
    const i64 block = direction > 0 ? turn : blocks - 1 - turn, vectors = (minimum_i64(span, count - block * span) + LANES - 1) / LANES;
    const I most = load_I(maxima + block * LANES);
    if (!any_I(ties < k ? most >= bound : most > bound)) continue;
    for (i64 step = 0; step < vectors; step++) {
      const i64 i = block * span + (direction > 0 ? step : vectors - 1 - step) * LANES, active = minimum_i64(LANES, count - i);
      const I ranks = rank_T(load_part_T(row + i, active), flip, of_nan);
      const I reaches = ties < k ? ranks >= bound : ranks > bound;
      if (!any_I(reaches)) continue;
      for (u64 lanes = set_lanes_I(reaches) & ((1ull << active) - 1); lanes;) {
        const int lane = direction > 0 ? __builtin_ctzll(lanes) : 63 - __builtin_clzll(lanes);
        lanes ^= 1ull << lane;
        keys[found] = ranks[lane], at[found++] = i + lane, ties += ranks[lane] == bound;
      }
    }
  }
  if (found > k) {
    bound = threshold_I(keys, found, k), ties = k;
    for (i64 i = 0; i < found; i++) ties -= keys[i] > bound;
    for (i64 i = 0, kept = 0; kept < k; i++) {
      const int is_tie = (keys[i] == bound) & (ties > 0), is_kept = (keys[i] > bound) | is_tie;
      keys[kept] = keys[i], at[kept] = at[i], kept += is_kept, ties -= is_tie;
    }
  }
  if (order & SORTED) return sort_by_key_I(keys, at, k);
  for (i64 i = 0, swapped; direction < 0 && i < k / 2; i++) swapped = at[i], at[i] = at[k - 1 - i], at[k - 1 - i] = swapped;
  return at;
}

// Writes k pairs: a position, and the element's bits. Positions are looked up in `origins`, if that is given.
INLINE void top_k_T(i64 *pairs, const E *row, const i64 *origins, i64 count, i64 k, i64 order, i64 depth, i64 room, i64 *scratch) {
  const i64 *at = select_T(row, count, k, order, depth, room, scratch);
  for (i64 i = 0; i < k; i++) pairs[2 * i] = origins ? origins[at[i]] : at[i], pairs[2 * i + 1] = ((const iBITS *)row)[at[i]];
}

// The same for the stretch of a row from `first` on, in the form in which a second round takes it.
INLINE void shortlist_T(E *best, i64 *origins, const E *stretch, i64 first, i64 count, i64 k, i64 order, i64 depth, i64 room, i64 *scratch) {
  const i64 *at = select_T(stretch, count, k, order, depth, room, scratch);
  for (i64 i = 0; i < k; i++) best[i] = stretch[at[i]], origins[i] = first + at[i];
}
