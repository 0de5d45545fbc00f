// Fills a table in for the sizes of one call. table.py writes the steps, and their guards come first.
#include <stdint.h>

// Each of the first kinds appends a value. WITHIN requires b <= a <= c of value a, and EXCEPT that it is not b.
enum { CONSTANT, SYMBOL, ADD, MULTIPLY, FLOOR_DIVIDE, MAXIMUM, MINIMUM, WITHIN, EXCEPT, FILL };
typedef struct { int64_t kind, a, b, c; } step;

// Takes steps until the first FILL. Gives the number taken, or -1 if a guard fails or a value does not fit.
static int64_t work_out(const step *steps, int64_t count, const char *symbols, int64_t *values) {
  int64_t taken = 0;
  for (int64_t *next = values; taken < count; taken++) {
    const step step = steps[taken];
    const int is_binary = step.kind >= ADD && step.kind <= MINIMUM;
    const int64_t a = step.kind >= ADD ? values[step.a] : 0, b = is_binary ? values[step.b] : 0;
    switch (step.kind) {
      case CONSTANT: *next++ = step.a; break;
      case SYMBOL: __builtin_memcpy(next++, symbols + 8 * step.a, 8); break;
      case ADD: if (__builtin_add_overflow(a, b, next++)) return -1; break;
      case MULTIPLY: if (__builtin_mul_overflow(a, b, next++)) return -1; break;
      case FLOOR_DIVIDE: if (b <= 0) return -1; *next++ = a / b - (a % b < 0); break;
      case MAXIMUM: *next++ = a > b ? a : b; break;
      case MINIMUM: *next++ = a < b ? a : b; break;
      case WITHIN: if (a < step.b || a > step.c) return -1; break;
      case EXCEPT: if (a == step.b) return -1; break;
      default: return taken;
    }
  }
  return taken;
}

// FILL puts value a in word b.
static void fill_in(const step *steps, int64_t count, const int64_t *values, int64_t *words) {
  for (const step *next = steps; next < steps + count; next++) words[next->b] = values[next->a];
}
