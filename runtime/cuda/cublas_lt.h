// The part of cublasLt.h that jitk uses, for cffi. Handles are pointers, and the library's enums are ints.
typedef struct { uint64_t algo[8]; size_t workspace_bytes; int state; float waves; int reserved[4]; } heuristic;

enum { CUDA_R_32F = 0, CUDA_R_64F = 1, CUBLAS_OP_N = 0, CUBLAS_OP_T = 1, CUBLAS_STATUS_ALLOC_FAILED = 3 };
enum { CUBLAS_COMPUTE_32F = 68, CUBLAS_COMPUTE_64F = 70, CUBLAS_COMPUTE_32F_FAST_TF32 = 77 };
enum { CUBLASLT_EPILOGUE_DEFAULT = 1, CUBLASLT_EPILOGUE_RELU = 2, CUBLASLT_EPILOGUE_BIAS = 4, CUBLASLT_EPILOGUE_GELU = 32 };
enum { CUBLASLT_MATMUL_DESC_TRANSA = 3, CUBLASLT_MATMUL_DESC_TRANSB = 4 };
enum { CUBLASLT_MATMUL_DESC_EPILOGUE = 7, CUBLASLT_MATMUL_DESC_BIAS_POINTER = 8 };
enum { CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT = 5, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET = 6 };
enum { CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES = 1, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES = 5 };
enum { CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES = 6, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES = 7 };
enum { CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES = 8 };

int cublasLtCreate(void **handle);
int cublasLtMatmulDescCreate(void **operation, int compute_type, int scale_type);
int cublasLtMatmulDescSetAttribute(void *operation, int attribute, const void *value, size_t bytes);
int cublasLtMatmulDescDestroy(void *operation);
int cublasLtMatrixLayoutCreate(void **layout, int type, uint64_t rows, uint64_t columns, int64_t leading);
int cublasLtMatrixLayoutSetAttribute(void *layout, int attribute, const void *value, size_t bytes);
int cublasLtMatrixLayoutDestroy(void *layout);
int cublasLtMatmulPreferenceCreate(void **preference);
int cublasLtMatmulPreferenceSetAttribute(void *preference, int attribute, const void *value, size_t bytes);
int cublasLtMatmulPreferenceDestroy(void *preference);
int cublasLtMatmulAlgoGetHeuristic(void *handle, void *operation, void *a, void *b, void *c, void *d, void *preference,
                                   int wanted, heuristic *results, int *found);
int cublasLtMatmul(void *handle, void *operation, const void *alpha, uintptr_t a, void *a_layout, uintptr_t b,
                   void *b_layout, const void *beta, uintptr_t c, void *c_layout, uintptr_t d, void *d_layout,
                   const void *algo, uintptr_t workspace, size_t workspace_bytes, uintptr_t stream);
