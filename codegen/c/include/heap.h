// What the C of a region uses if it has a heap, or functions that call each other. The other side is in heap.c.
#define AT(type, address) (*(type *)(address))
#define NEW(bytes, is_scanned) ((i64)runtime->allocate(call->heap, bytes, is_scanned))
// A list is its length, its capacity and the address of its rows.
#define RESERVE(list, count, row_bytes, is_scanned) if (SELDOM((count) > AT(i64, (list) + 8))) ALLOCATED(runtime->grow(call->heap, list, count, row_bytes, is_scanned))
// An array that is kept follows a word that has its size, so that Python can copy it.
INLINE void *kept_array(const services *runtime, void **heap, i64 count, i64 size) {
  i64 *object = count > (1ll << 46) ? 0 : runtime->allocate(heap, count * size + 17, 0);
  return object ? (*object = count * size, object + 2) : 0;
}
// All that the functions of one thread share.
typedef struct { const word *arg; const services *runtime; void **heap; i64 thread, is_shared, fuel; __UINTPTR_TYPE__ stack_floor; const roots *roots; } calls;
#define ROOTS(above, ...) (&(roots){above, sizeof((i64[]){__VA_ARGS__}) / 8, (i64[]){__VA_ARGS__}})
#define COLLECT(...) if (SELDOM(*call->heap && AT(i64, *call->heap) > 0)) runtime->collect(*call->heap, ROOTS(call->roots, __VA_ARGS__))
#define HAS_STACK_LEFT() ((__UINTPTR_TYPE__)__builtin_frame_address(0) > call->stack_floor)
#define INVOKE(invocation) ({ call->fuel = fuel; const int outcome = invocation; fuel = call->fuel; outcome; })
// The same, while the collector knows of these references.
#define INVOKE_HOLDING(invocation, ...) ({ const roots *above = call->roots; call->roots = ROOTS(above, __VA_ARGS__); const int held = INVOKE(invocation); call->roots = above; held; })
