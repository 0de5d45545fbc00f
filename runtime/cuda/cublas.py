"""Multiplies matrices by cuBLASLt. It is column-major, so it is asked for the transposed result: right' @ left'."""

import itertools
import threading
from collections.abc import Sequence
from functools import cache
from math import gcd
from pathlib import Path
from typing import Any

import cffi

from ...codegen.fuse.calls import LibraryProduct
from .driver import CudaError, Gpu

_LARGEST_BATCH = 65_535
_FULL_ALIGNMENT = 256

ffi: Any = cffi.FFI()
ffi.cdef(Path(__file__).with_name("cublas_lt.h").read_text(encoding="utf-8"))


@cache
def library() -> Any:
    from cuda import pathfinder

    try:
        return ffi.dlopen(pathfinder.load_nvidia_dynamic_lib("cublasLt").abs_path)
    except pathfinder.DynamicLibNotFoundError as error:
        raise CudaError("a matrix product on the GPU needs cuBLASLt; add the extra `jitk[cuda]`") from error


def workspace_bytes(device: Gpu) -> int:
    """Gives the size of cuBLASLt's workspace, which is larger from Hopper on, as NVIDIA advises."""
    return 32 << 20 if device.generation >= 9 else 4 << 20


def _call(name: str, *args: Any) -> None:
    if status := getattr(library(), f"cublasLt{name}")(*args):
        kind = MemoryError if status == library().CUBLAS_STATUS_ALLOC_FAILED else CudaError
        raise kind(f"cublasLt{name} failed with status {status}")


def _create(kind: str, *args: Any) -> Any:
    made = ffi.new("void **")
    _call(f"{kind}Create", made, *args)
    return ffi.gc(made[0], getattr(library(), f"cublasLt{kind}Destroy")) if kind else made[0]


def _set(kind: str, target: Any, attribute: str, type: str, value: int) -> None:
    number = getattr(library(), f"CUBLASLT_{attribute}")
    _call(f"{kind}SetAttribute", target, number, ffi.new(f"{type} *", value), ffi.sizeof(type))


@cache
def _handle(device: Gpu) -> Any:
    return _create("")


class Product:
    """Runs a product. The library takes the longest batch axis; others, or one past its limit, are a loop of calls."""

    def __init__(self, device: Gpu, product: LibraryProduct) -> None:
        lt, is_double = library(), product.dtype == "float64"
        self._handle, self._lock, self._algorithms = _handle(device), threading.Lock(), dict[tuple[int, ...], Any]()
        self._workspace_bytes = workspace_bytes(device)
        self._itemsize, self._type = (8, lt.CUDA_R_64F) if is_double else (4, lt.CUDA_R_32F)
        self._one, self._zero = (ffi.new("double *" if is_double else "float *", value) for value in (1, 0))
        self._loops, self._batch = product.batches[:-1], product.batches[-1] if product.batches else (1, 0, 0, 0)
        single = lt.CUBLAS_COMPUTE_32F_FAST_TF32 if product.may_round_inputs else lt.CUBLAS_COMPUTE_32F
        self._operation = _create("MatmulDesc", lt.CUBLAS_COMPUTE_64F if is_double else single, self._type)
        epilogue = {"": 0, "relu": lt.CUBLASLT_EPILOGUE_RELU, "gelu": lt.CUBLASLT_EPILOGUE_GELU}[product.activation]
        epilogue |= lt.CUBLASLT_EPILOGUE_BIAS * (len(product.slots) > 3)
        _set(
            "MatmulDesc", self._operation, "MATMUL_DESC_EPILOGUE", "uint32_t", epilogue or lt.CUBLASLT_EPILOGUE_DEFAULT
        )
        total = self._batch[0]
        self._parts = [(first, min(total - first, _LARGEST_BATCH)) for first in range(0, total, _LARGEST_BATCH)]
        self._layouts = {
            count: [
                self._layout(count, 2, product.columns, product.terms, "MATMUL_DESC_TRANSA"),
                self._layout(count, 1, product.terms, product.rows, "MATMUL_DESC_TRANSB"),
                *[self._layout(count, 3, product.columns, product.rows, None)] * 2,
            ]
            for count in {count for _, count in self._parts}
        }

    def _layout(
        self, count: int, operand: int, down: Sequence[int], across: Sequence[int], transposition: str | None
    ) -> Any:
        if transposition and (down[operand] != 1 or across[operand] < down[0]):
            down, across = across, down
            _set("MatmulDesc", self._operation, transposition, "int32_t", library().CUBLAS_OP_T)
        layout = _create("MatrixLayout", self._type, down[0], across[0], across[operand])
        _set("MatrixLayout", layout, "MATRIX_LAYOUT_BATCH_COUNT", "int32_t", count)
        _set("MatrixLayout", layout, "MATRIX_LAYOUT_STRIDED_BATCH_OFFSET", "int64_t", self._batch[operand])
        return layout

    def _algorithm(self, count: int, alignments: tuple[int, ...]) -> Any:
        if (key := (count, *alignments)) not in self._algorithms:
            preference, chosen, found = _create("MatmulPreference"), ffi.new("heuristic *"), ffi.new("int *")
            _set("MatmulPreference", preference, "MATMUL_PREF_MAX_WORKSPACE_BYTES", "uint64_t", self._workspace_bytes)
            for name, alignment in zip("BADC", alignments, strict=True):
                _set("MatmulPreference", preference, f"MATMUL_PREF_MIN_ALIGNMENT_{name}_BYTES", "uint32_t", alignment)
            layouts = self._layouts[count]
            _call("MatmulAlgoGetHeuristic", self._handle, self._operation, *layouts, preference, 1, chosen, found)
            if not found[0]:
                raise CudaError("cuBLASLt has no algorithm for this matrix product")
            self._algorithms[key] = chosen
        return self._algorithms[key]

    def run(self, addresses: Sequence[int], workspace: int, stream: int) -> None:
        """Starts the product. The addresses are those of the left and the right operand, the result, and any bias."""
        axes, room = (*self._loops, self._batch), (workspace, self._workspace_bytes)
        indices = itertools.product(*(range(loop[0]) for loop in self._loops))
        with self._lock:
            for bias in addresses[3:]:
                _set("MatmulDesc", self._operation, "MATMUL_DESC_BIAS_POINTER", "uintptr_t", bias)
            for index, (first, count) in itertools.product(indices, self._parts):
                steps = [sum(i * axis[n] for i, axis in zip((*index, first), axes, strict=True)) for n in (1, 2, 3)]
                left, right, result = (at + self._itemsize * step for at, step in zip(addresses, steps, strict=False))
                starts = [(left, 1), (right, 2), (result, 3), (gcd(result, *addresses[3:]), 3)]
                alignments = tuple(gcd(at, self._itemsize * self._batch[n], _FULL_ALIGNMENT) for at, n in starts)
                a, b, c, d = self._layouts[count]
                # With a beta of 0, the result's old contents are not read.
                operands = self._one, right, a, left, b, self._zero, result, c, result, d
                algorithm = self._algorithm(count, alignments)
                _call("Matmul", self._handle, self._operation, *operands, algorithm, *room, stream)
