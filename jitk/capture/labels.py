"""Takes a pandas `Series` or an xarray `DataArray` apart and rebuilds it, without importing either library."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from ..trace.memory import Real, is_supported


class SeriesLabels:
    @staticmethod
    def values(series: Any) -> Any:
        return series.values

    @staticmethod
    def traits(series: Any) -> tuple[Any, ...]:
        """Gives all that the result of an operation may depend on, apart from values and labels."""
        return series.name, bool(series.attrs), series.flags.allows_duplicate_labels

    @staticmethod
    def is_plain(series: Any) -> bool:
        return not series.attrs and series.flags.allows_duplicate_labels

    @staticmethod
    def are_same(series: Any, other: Any) -> bool:
        return series.index is other.index or bool(series.index.identical(other.index))

    @staticmethod
    def first_of(series: Any) -> Any:
        return series.iloc[:1]

    @staticmethod
    def rebuilt(model: Any, values: Real, like: Any) -> Any:
        """Makes an object of these values, with the labels of `model` and the name of `like`."""
        return type(model)(values, index=model.index, name=like.name, copy=False)

    @staticmethod
    def are_identical(series: Any, other: Any) -> bool:
        return bool(series.equals(other)) and SeriesLabels.traits(series) == SeriesLabels.traits(other)


class DataArrayLabels:
    @staticmethod
    def values(array: Any) -> Any:
        return array.data

    @staticmethod
    def traits(array: Any) -> tuple[Any, ...]:
        has_notes = any(variable.attrs for variable in array.coords.variables.values())
        option = sys.modules["xarray"].get_options()["keep_attrs"]
        return array.name, array.dims, tuple(array.attrs.items()), has_notes, option

    @staticmethod
    def is_plain(array: Any) -> bool:
        return bool(array.ndim)

    @staticmethod
    def are_same(array: Any, other: Any) -> bool:
        return array.dims == other.dims and array.shape == other.shape and bool(array.coords.identical(other.coords))

    @staticmethod
    def first_of(array: Any) -> Any:
        return array[(slice(1),) * array.ndim]

    @staticmethod
    def rebuilt(model: Any, values: Real, like: Any) -> Any:
        made = model.copy(deep=False, data=values)
        made.name, made.attrs, made.encoding = like.name, dict(like.attrs), {}
        return made

    @staticmethod
    def are_identical(array: Any, other: Any) -> bool:
        return bool(array.identical(other))


Labels = type[SeriesLabels] | type[DataArrayLabels]
_KINDS: dict[tuple[str, str], Labels] = {("pandas", "Series"): SeriesLabels, ("xarray", "DataArray"): DataArrayLabels}


def labels_of(value: Any) -> Labels | None:
    """Gives the value's entry, if it is of one of these very classes and holds a NumPy array of numbers."""
    kind = type(value)
    package = str(kind.__module__).partition(".")[0]
    labels = _KINDS.get((package, kind.__name__))
    if not labels or getattr(sys.modules.get(package), kind.__name__, None) is not kind:
        return None
    values = labels.values(value)
    is_numeric = type(values) is np.ndarray and is_supported(values.dtype) and values.size > 0
    return labels if is_numeric and labels.is_plain(value) else None
