// Walks a table of launches, which program.py writes. It is compiled together with blocks.c and pool.c.

enum { DONE, NO_MEMORY, UNSUITABLE_ARRAYS, FIRST_CHECK };
enum { STACK_ARENA = 16384 };

typedef struct { int64_t first_byte, bytes, alignment, is_written; } array;

// In the table this is followed by its arrays and then its launches.
typedef struct { int64_t data_offset, inputs, arrays, launches, threads, arena_bytes, scratch_bytes, is_brief; } program;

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

static int run_launch(const program *program, const launch *launch, const int64_t *bases, char *scratch) {
  const address *given = (const address *)((const int64_t *)(launch + 1) + launch->ranges);
  int64_t arguments[launch->arguments + 1];
  for (int64_t i = 0; i < launch->arguments; i++) {
    arguments[i] = bases[given[i].base] + given[i].offset;
    if (given[i].base == PARAMETER) memcpy(&arguments[i], (const char *)arguments[i], sizeof *arguments);
  }
  if (launch->grain && program->threads > 1 && !atomic_flag_test_and_set(&pool.in_use)) {
    const int64_t threads = program->threads < MOST_THREADS ? program->threads : MOST_THREADS;
    run_shared((job){launch, arguments, scratch, program->scratch_bytes, threads});
    atomic_flag_clear(&pool.in_use);
  } else {
    int64_t range[2 * MOST_RANGES];
    whole_ranges(launch, range);
    launch->function(arguments, range, scratch);
  }
  if (launch->check < 0) return DONE;
  memcpy(&last_witness, (const char *)(bases[launch->witness.base] + launch->witness.offset), sizeof last_witness);
  return last_witness ? FIRST_CHECK + launch->check : DONE;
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
  bases[NUMBER] = 0, bases[ARENA] = (intptr_t)memory, bases[PARAMETER] = (intptr_t)parameters;

  int status = DONE;
  const launch *next = (const launch *)(arrays + program->arrays);
  for (int64_t i = 0; i < program->launches && status == DONE; i++) {
    status = run_launch(program, next, bases, memory + program->arena_bytes);
    next = (const launch *)((const int64_t *)(next + 1) + next->ranges + 2 * next->arguments);
  }
  if (memory != small) return_block(memory);
  return status;
}
