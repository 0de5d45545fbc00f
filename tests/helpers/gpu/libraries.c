// Stands in for libcuda and libcublasLt, as their documentation describes them. Device memory is host memory, and a
// module's image is the path of a library that was built with device.h.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { INVALID_VALUE = 1, OUT_OF_MEMORY = 2, INVALID_CONTEXT = 201, NOT_FOUND = 500, BLAS_INVALID = 7, HOST = 1 };
static _Thread_local int depth;
static _Thread_local long contexts[64];
long last_stream, last_device, uploaded_bytes, fetched_bytes, allocations, last_epilogue, last_compute_type, last_bias, last_workspace;
long copies_in_flight, current_device = -1, driver_version = 13000;
#define IN_CONTEXT if (!depth) return INVALID_CONTEXT

int cuInit(unsigned flags) { return 0; }
int cuDeviceGet(int *device, int ordinal) { return *device = ordinal, 0; }
int cuDeviceGetName(char *name, int length, int device) { return strcpy(name, "an emulated GPU"), 0; }
int cuDeviceGetAttribute(int *value, int attribute, int device) { return *value = attribute == 75 ? 9 : 0, 0; }
int cuDriverGetVersion(int *version) { return *version = driver_version, 0; }
int cuDevicePrimaryCtxRetain(long *context, int device) { return *context = device + 1, 0; }
int cuCtxPushCurrent(long context) { return contexts[++depth] = context, 0; }
int cuCtxPopCurrent(void **context) { IN_CONTEXT; return depth--, 0; }
int cuCtxGetCurrent(long *context) { return *context = depth ? contexts[depth] : current_device + 1, 0; }
int cuCtxGetDevice(int *device) { return *device = depth ? contexts[depth] - 1 : current_device, 0; }
int cuCtxSynchronize(void) { IN_CONTEXT; return 0; }
int cuStreamSynchronize(long stream) { IN_CONTEXT; return copies_in_flight = 0; }
int cuMemFree(void *memory) { IN_CONTEXT; return free(memory), 0; }
int cuMemcpyDtoDAsync(void *to, void *from, size_t bytes, long stream) { IN_CONTEXT; return !memcpy(to, from, bytes); }
int cuModuleLoadData(void **module, const char *image) { IN_CONTEXT; return *module = dlopen(image, RTLD_NOW), !*module; }

static int move(long *total, void *to, const void *from, size_t bytes) { IN_CONTEXT; return copies_in_flight++, *total += bytes, !memcpy(to, from, bytes); }
int cuMemcpyHtoDAsync(void *to, void *from, size_t bytes, long stream) { return move(&uploaded_bytes, to, from, bytes); }
int cuMemcpyDtoHAsync(void *to, void *from, size_t bytes, long stream) { return move(&fetched_bytes, to, from, bytes); }

typedef struct { size_t x, y; int kind; char *host, *device, *array; size_t pitch; } end;
typedef struct { end from, to; size_t width, height; } rows;
int cuMemcpy2DAsync(const rows *copy, long stream) {
  const end from = copy->from, to = copy->to;
  const int is_upload = from.kind == HOST;
  IN_CONTEXT;
  if (from.pitch < copy->width || from.pitch >> 31 || to.pitch < copy->width || is_upload == (to.kind == HOST)) return INVALID_VALUE;
  for (size_t row = 0; row < copy->height; row++)
    move(is_upload ? &uploaded_bytes : &fetched_bytes, (is_upload ? to.device : to.host) + row * to.pitch,
         (is_upload ? from.host : from.device) + row * from.pitch, copy->width);
  return 0;
}

int cuMemAlloc(void **memory, size_t bytes) {
  IN_CONTEXT;
  if (!bytes || bytes > 1 << 30) return bytes ? OUT_OF_MEMORY : INVALID_VALUE;
  return allocations++, posix_memalign(memory, 256, bytes) || !memset(*memory, 0xff, bytes);
}

int cuModuleGetFunction(void **function, void *module, const char *name) {
  char launcher[256] = "launch_";
  IN_CONTEXT;
  return (*function = dlsym(module, strcat(launcher, name))) ? 0 : NOT_FOUND;
}

int cuLaunchKernel(void (*function)(void *, unsigned, unsigned, unsigned), unsigned blocks, unsigned grid_y, unsigned grid_z,
                   unsigned x, unsigned y, unsigned z, unsigned shared, long stream, void **parameters, void **extra) {
  IN_CONTEXT;
  if (!blocks || blocks >> 31 || grid_y * grid_z * z != 1 || x * y > 1024 || extra) return INVALID_VALUE;
  return last_stream = stream, last_device = contexts[depth] - 1, function(parameters[0], blocks, x, y), 0;
}

int cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags, int *status) {
  Dl_info own;
  dladdr(cuInit, &own);
  return *function = dlsym(dlopen(own.dli_fname, RTLD_NOW | RTLD_NOLOAD), name), 0;
}

// Every descriptor is a table of attributes. A layout keeps its type, rows, columns and leading dimension after them.
typedef struct { int64_t at[32]; } descriptor;
enum { TYPE = 28, ROWS, COLUMNS, LEADING, BATCHES = 5, BATCH_STEP = 6, TRANSA = 3, TRANSB = 4, EPILOGUE = 7, BIAS = 8 };

static int make(descriptor **made, descriptor value) { return !memcpy(*made = malloc(sizeof value), &value, sizeof value); }
static int set(descriptor *own, int attribute, const void *value, size_t bytes) { return !memcpy(&own->at[attribute], value, bytes); }
static int destroy(descriptor *own) { return free(own), 0; }
#define ATTRIBUTES(kind) \
  int cublasLt##kind##SetAttribute(descriptor *, int, const void *, size_t) __attribute__((alias("set"))); \
  int cublasLt##kind##Destroy(descriptor *) __attribute__((alias("destroy")));
ATTRIBUTES(MatmulDesc) ATTRIBUTES(MatrixLayout) ATTRIBUTES(MatmulPreference)

int cublasLtCreate(descriptor **made) { return make(made, (descriptor){0}); }
int cublasLtMatmulPreferenceCreate(descriptor **made) { return make(made, (descriptor){0}); }
int cublasLtMatmulDescCreate(descriptor **made, int compute, int scale) { return make(made, (descriptor){{[TYPE] = compute}}); }

int cublasLtMatrixLayoutCreate(descriptor **made, int type, int64_t rows, int64_t columns, int64_t leading) {
  return leading < rows ? BLAS_INVALID : make(made, (descriptor){{[TYPE] = type, rows, columns, leading}});
}

// The algorithm is the alignments that were promised for A, B, C and D.
int cublasLtMatmulAlgoGetHeuristic(void *handle, void *operation, void *a, void *b, void *c, void *d, descriptor *preference,
                                   int wanted, int64_t *algorithm, int *found) {
  return *found = 1, !memcpy(algorithm, &preference->at[5], 4 * sizeof *algorithm);
}

static double element(void *memory, descriptor *layout, int64_t batch, int64_t row, int64_t column, int is_transposed) {
  const int64_t at = batch * layout->at[BATCH_STEP] + (is_transposed ? column + row * layout->at[LEADING] : row + column * layout->at[LEADING]);
  return layout->at[TYPE] ? ((double *)memory)[at] : ((float *)memory)[at];
}

int cublasLtMatmul(void *handle, descriptor *operation, void *alpha, void *a, descriptor *of_a, void *b, descriptor *of_b, void *beta,
                   void *c, descriptor *of_c, void *d, descriptor *of_d, int64_t *algorithm, void *workspace, size_t bytes, long stream) {
  const int64_t *op = operation->at, *out = of_d->at, terms = of_a->at[op[TRANSA] ? ROWS : COLUMNS];
  IN_CONTEXT;
  if (of_a->at[op[TRANSA] ? COLUMNS : ROWS] != out[ROWS] || of_b->at[op[TRANSB] ? ROWS : COLUMNS] != out[COLUMNS]) return BLAS_INVALID;
  if (of_b->at[op[TRANSB] ? COLUMNS : ROWS] != terms || !(op[EPILOGUE] & 4) != !op[BIAS] || *(float *)beta) return BLAS_INVALID;
  if ((intptr_t)a % algorithm[0] || (intptr_t)b % algorithm[1] || (intptr_t)d % algorithm[3] || (intptr_t)workspace % 256) return BLAS_INVALID;
  if (out[BATCHES] > 65535) return BLAS_INVALID;
  last_workspace = bytes, last_stream = stream, last_epilogue = op[EPILOGUE], last_compute_type = op[TYPE], last_bias = op[BIAS];
  for (int64_t batch = 0; batch < out[BATCHES]; batch++) {
    for (int64_t at = 0; at < out[ROWS] * out[COLUMNS]; at++) {
      const int64_t i = at % out[ROWS], j = at / out[ROWS], place = batch * out[BATCH_STEP] + i + j * out[LEADING];
      double x = op[BIAS] ? ((float *)op[BIAS])[i] : 0;
      for (int64_t k = 0; k < terms; k++) x += element(a, of_a, batch, i, k, op[TRANSA]) * element(b, of_b, batch, k, j, op[TRANSB]);
      x = op[EPILOGUE] & 2 ? fmax(x, 0) : op[EPILOGUE] & 32 ? x / 2 * (1 + tanh(0.7978845608 * (x + 0.044715 * x * x * x))) : x;
      if (out[TYPE]) ((double *)d)[place] = x;
      else ((float *)d)[place] = x;
    }
  }
  return 0;
}
