// The blocked matrix product. A block of B is packed into panels that stay in the L2 cache, and six rows of A at a time
// meet each panel in a tile of registers. ../../schedule/products.py chooses the sizes of the blocks.

// Copies a matrix into panels of `width` columns, each with its rows side by side. Its last vectors are filled up.
ROUTINE void pack_F(E *panels, i64 width, const E *from, i64 row_step, i64 column_step, i64 rows, i64 columns) {
  i64 transposed = 0;
  if (row_step == 1 && column_step != 1) {
    transposed = rows - rows % LANES;
    for (i64 j = 0; j < columns; j += LANES) {
      E *to = panels + j / width * width * rows + j % width;
      for (i64 i = 0; i < transposed; i += LANES) {
        T square[LANES] = {{{n:load_T(from + minimum_i64(j + n, columns - 1) * column_step + i)}}};
        transpose_T(square);
        {{n:store_T(to + (i + n) * width, square[n])}};
      }
    }
  }
  for (i64 i = transposed; i < rows; i++) {
    for (i64 first = 0; first < columns; first += width) {
      const E *row = from + i * row_step + first * column_step;
      E *to = panels + first * rows + i * width;
      for (i64 j = 0, left = minimum_i64(width, columns - first); j < left; j += LANES) {
        const i64 active = minimum_i64(LANES, left - j);
        prefetch_T(row, j + 6 * row_step);
        store_T(to + j, column_step == 1 ? load_part_T(row + j, active) : load_strided_T(row + j * column_step, column_step, active));
      }
    }
  }
}

// Six rows by a constant number of vectors, all in registers. It meanwhile asks for a row of A and a column of B.
INLINE void multiply_tile_F(const int vectors, E *c, i64 c_row, const E *const *a, const E *panel, i64 depth, int adds, const E *ahead, const E *next_b, i64 next_step) {
  enum { MOST_VECTORS = BITS * LANES == 512 ? 4 : 2 };
  const E *const rows[6] = {a[0], a[1], a[2], a[3], a[4], a[5]};
  T sum[6][MOST_VECTORS];
  // With bounds that are constant even before inlining, clang too unrolls in time to keep the sums out of memory.
#define EACH_SUM _Pragma("GCC unroll 6") for (int i = 0; i < 6; i++) _Pragma("GCC unroll 4") for (int v = 0; v < MOST_VECTORS; v++) if (v < vectors)
  EACH_SUM sum[i][v] = splat_T(0), __builtin_prefetch(c + i * c_row + v * LANES, 1);
  for (i64 p = 0; p < depth; p++, panel += MOST_VECTORS * LANES) {
    prefetch_T(ahead, p), prefetch_T(next_b, p * next_step);
    EACH_SUM sum[i][v] = fma_T(splat_T(rows[i][p]), load_T(panel + v * LANES), sum[i][v]);
  }
  EACH_SUM store_T(c + i * c_row + v * LANES, adds ? load_T(c + i * c_row + v * LANES) + sum[i][v] : sum[i][v]);
#undef EACH_SUM
}

// The scheduler would move loads about until the accumulators no longer fit in registers.
UNSCHEDULED
ROUTINE void multiply_panel_F(int vectors, E *c, i64 c_row, const E *const *a, const E *panel, i64 depth, int adds, const E *ahead, const E *next_b, i64 next_step) {
  if (BITS * LANES == 512 && vectors > 2) multiply_tile_T(4, c, c_row, a, panel, depth, adds, ahead, next_b, next_step);
  else if (vectors == 2) multiply_tile_T(2, c, c_row, a, panel, depth, adds, ahead, next_b, next_step);
  else multiply_tile_T(1, c, c_row, a, panel, depth, adds, ahead, next_b, next_step);
}

// Up to six rows of A times a packed block of B.
INLINE void multiply_rows_F(E *c, i64 c_row, const E *a, i64 a_row, const E *panels, i64 rows, i64 columns, i64 depth, int adds, const E *next_b, i64 next_step) {
  enum { PANEL = (BITS * LANES == 512 ? 4 : 2) * LANES };
  const E *starts[6];
  for (int i = 0; i < 6; i++) starts[i] = a + minimum_i64(i, rows - 1) * a_row;
  for (i64 j = 0; j < columns; j += PANEL) {
    const i64 width = minimum_i64(PANEL, columns - j);
    const E *ahead = (const E *)((__UINTPTR_TYPE__)a + (6 + j / PANEL % 6) * a_row * sizeof(E));
    const int is_whole = rows == 6 && width == PANEL;
    E edge[6 * PANEL];
    multiply_panel_T((width + LANES - 1) / LANES, is_whole ? c + j : edge, is_whole ? c_row : PANEL, starts, panels + j * depth, depth, adds && is_whole, ahead, next_b + j, next_step);
    for (i64 i = 0; !is_whole && i < rows; i++) {
      for (i64 v = 0; v < width; v += LANES) {
        const i64 active = minimum_i64(LANES, width - v);
        const T sum = load_T(edge + i * PANEL + v);
        store_part_T(c + i * c_row + j + v, adds ? load_part_T(c + i * c_row + j + v, active) + sum : sum, active);
      }
    }
  }
}

// C = A B, `block` terms of each sum at a time. `scratch` has room for that many rows of B and columns of 48 rows of A.
ROUTINE void gemm_F(E *c, i64 c_row, const E *a, i64 a_row, i64 a_step, const E *b, i64 b_step, i64 b_column, i64 rows, i64 columns, i64 terms, i64 block, E *scratch) {
  enum { PANEL = (BITS * LANES == 512 ? 4 : 2) * LANES, PACKED_ROWS = 48, LINE = 64 / sizeof(E) };
  E *packed_a = scratch, *panels = scratch + PACKED_ROWS * block;
  for (i64 first = 0; first < terms; first += block) {
    const i64 depth = minimum_i64(block, terms - first);
    pack_T(panels, PANEL, b + first * b_step, b_step, b_column, depth, columns);
    const E *next_b = first + block < terms ? b + (first + block) * b_step : b + columns;
    for (i64 i = 0; i < rows; i += 6) {
      const int asks = b_column == 1 && i > 0 && i / 6 <= PANEL / LINE;
      const E *from = a + i * a_row + first * a_step;
      if (a_step != 1 && i % PACKED_ROWS == 0) pack_T(packed_a, block, from, a_row, a_step, minimum_i64(PACKED_ROWS, rows - i), depth);
      if (a_step != 1) from = packed_a + i % PACKED_ROWS * block;
      multiply_rows_T(c + i * c_row, c_row, from, a_step == 1 ? a_row : block, panels, minimum_i64(6, rows - i), columns, depth, first > 0, asks ? next_b + (i / 6 - 1) * LINE : panels, asks ? b_step : 0);
    }
  }
}
