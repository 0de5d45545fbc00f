"""A value that is kept in scratch memory serves only the row that it was worked out for."""

import numpy as np
import pytest
from oracle import check, noise


@pytest.mark.parametrize("columns", [7, 40])
def test_a_reduction_over_all_rows_leaves_no_row_behind(columns):
    def function(x):
        y = np.exp(x)
        return y / y.sum(1, keepdims=True) + (y == y.max()) / (y == y.max()).sum()

    check(function, noise(50, columns), ulp=8)
