// Walks a table of launches, which program.py writes. It is compiled together with blocks.c and pool.c.

enum { DONE, NO_MEMORY, UNSUITABLE_ARRAYS, FIRST_CHECK };
enum { STACK_ARENA = 16384 };

typedef struct { int64_t first_byte, bytes, alignment, is_written; } array;

// In the table this is followed by its arrays and then its launches.
typedef struct { int64_t data_offset, inputs, arrays, launches, threads, arena_bytes, scratch_bytes, is_brief; } program;

// With NUMBER as the base, the offset is the value; with PARAMETER, it says which one.
enum { NUMBER, PARAMETER, ARENA, SCRATCH, FIRST_ARRAY };
typedef struct { int64_t base, offset; } address;
typedef struct { int64_t extent, grain, period, lead, trail, limit; } cut;
typedef struct { int64_t argument, range, step; } move;

// In the table this is followed by its cuts, its arguments and its moves. codegen/plan.py says what they mean.
typedef struct {
  void (*kernel)(const int64_t *arguments, const int64_t *range, char *scratch);
  int64_t cuts, arguments, moves, pieces, followers, check;
  address witness;
} launch;

typedef struct { const launch *first; const int64_t *bases; int64_t scratch_bytes; } stage;
enum { WHOLE = -1 };

static _Thread_local int64_t last_witness;

// The program was planned for aligned inputs, none of which overlaps one that is written.
static int are_suitable(const program *program, const array *arrays, const int64_t *starts) {
  for (int64_t i = 0; i < program->inputs; i++) {
    if (starts[i] & (arrays[i].alignment - 1)) return 0;
    for (int64_t j = 0; arrays[i].is_written && j < program->inputs; j++)
      if (j != i && starts[i] < starts[j] + arrays[j].bytes && starts[j] < starts[i] + arrays[i].bytes) return 0;
  }
  return 1;
}

static const launch *launch_after(const launch *one) {
  return (const launch *)((const move *)((const address *)((const cut *)(one + 1) + one->cuts) + one->arguments) + one->moves);
}

static void call(const launch *launch, const int64_t *bases, int64_t piece, int64_t scratch_offset) {
  const cut *cuts = (const cut *)(launch + 1);
  const address *given = (const address *)(cuts + launch->cuts);
  const move *moves = (const move *)(given + launch->arguments);
  int64_t range[2 * launch->cuts + 1], arguments[launch->arguments + 1];
  for (int64_t i = launch->cuts - 1; i >= 0; i--) {
    const cut cut = cuts[i];
    range[2 * i] = 0, range[2 * i + 1] = cut.extent;
    if (piece == WHOLE || cut.grain >= cut.extent) continue;
    const int64_t in_period = (cut.period + cut.grain - 1) / cut.grain, count = cut.extent / cut.period * in_period;
    const int64_t period_start = piece % count / in_period * cut.period, within = piece % in_period * cut.grain;
    range[2 * i] = period_start + within;
    range[2 * i + 1] = period_start + (within + cut.grain < cut.period ? within + cut.grain : cut.period);
    piece /= count;
    if (!cut.limit) continue;
    range[2 * i] = range[2 * i] + cut.lead > 0 ? range[2 * i] + cut.lead : 0;
    range[2 * i + 1] = range[2 * i + 1] + cut.trail < cut.limit ? range[2 * i + 1] + cut.trail : cut.limit;
    if (range[2 * i] >= range[2 * i + 1]) return;
  }
  for (int64_t i = 0; i < launch->arguments; i++) {
    arguments[i] = bases[given[i].base] + given[i].offset + (given[i].base == SCRATCH ? scratch_offset : 0);
    if (given[i].base == PARAMETER) memcpy(&arguments[i], (const char *)arguments[i], sizeof *arguments);
  }
  for (int64_t i = 0; i < launch->moves; i++) arguments[moves[i].argument] += moves[i].step * range[2 * moves[i].range];
  launch->kernel(arguments, range, (char *)(bases[SCRATCH] + scratch_offset));
#ifdef __x86_64__
  if (piece != WHOLE) __builtin_ia32_sfence();  // streaming stores are not ordered with the pool's own
#endif
}

static void run_piece(const void *context, int64_t piece, int64_t thread) {
  const stage *stage = context;
  const launch *next = stage->first;
  for (int64_t i = 0; i <= stage->first->followers; i++, next = launch_after(next))
    call(next, stage->bases, piece, thread * stage->scratch_bytes);
}

static int run_stage(const program *program, const launch *first, const int64_t *bases) {
  const stage stage = {first, bases, program->scratch_bytes};
  if (first->pieces == 1 || !run_shared((job){run_piece, &stage, first->pieces, program->threads})) {
    if (!first->followers) call(first, bases, WHOLE, 0);
    for (int64_t piece = 0; first->followers && piece < first->pieces; piece++) run_piece(&stage, piece, 0);
  }
  if (first->check < 0) return DONE;
  memcpy(&last_witness, (const char *)(bases[first->witness.base] + first->witness.offset), sizeof last_witness);
  return last_witness ? FIRST_CHECK + first->check : DONE;
}

static int run_program(const program *program, const char *parameters, const char *const *array_objects) {
  const array *arrays = (const array *)(program + 1);
  int64_t bases[FIRST_ARRAY + program->arrays];
  for (int64_t i = 0; i < program->arrays; i++)
    bases[FIRST_ARRAY + i] = *(const int64_t *)(array_objects[i] + program->data_offset) + arrays[i].first_byte;
  if (!are_suitable(program, arrays, bases + FIRST_ARRAY)) return UNSUITABLE_ARRAYS;

  _Alignas(CACHE_LINE) char small[STACK_ARENA];
  const size_t bytes = program->arena_bytes + program->threads * program->scratch_bytes;
  char *memory = bytes > sizeof small ? take_block(bytes) : small;
  if (!memory) return NO_MEMORY;
  bases[NUMBER] = 0, bases[PARAMETER] = (intptr_t)parameters;
  bases[ARENA] = (intptr_t)memory, bases[SCRATCH] = (intptr_t)memory + program->arena_bytes;

  int status = DONE;
  const launch *next = (const launch *)(arrays + program->arrays);
  for (int64_t done = 0; done < program->launches && status == DONE;) {
    status = run_stage(program, next, bases);
    for (int64_t left = next->followers; left >= 0; left--, done++) next = launch_after(next);
  }
  if (memory != small) return_block(memory);
  return status;
}
