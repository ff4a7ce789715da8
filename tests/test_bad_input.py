"""Each bad input gets a DataError that names the cause."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import logitkit as lk

from .support import D, simulate

X, y = simulate(50, 3)


def changed(array, index, value):
    result = np.array(array, float)
    result[index] = value
    return result


def corrupted(part, index, value, form=sparse.csr_matrix):
    matrix = form(X)
    getattr(matrix, part)[index] = value
    return matrix


@pytest.mark.usefixtures("either_engine")
@pytest.mark.parametrize(
    ("data", "target", "options", "message"),
    [
        (changed(X, (7, 2), np.nan), y, {}, "'x2' is NaN.* row 7"),
        (changed(X, (7, 2), np.nan), y, {"weights": changed(np.ones(50), 7, 0), "alpha": 1}, "'x2' is NaN.* row 7"),
        (sparse.csr_array(changed(X, (7, 2), -np.inf)), y, {}, "'x2' is -infinity in row 7"),
        (X * 1e200, y, {}, "1e150"),
        (X * [1, 1e-200, 1], y, {}, "'x1' has only values below"),
        (X, changed(y, 3, np.nan), {}, "target is NaN or missing in row 3"),
        (X, np.ones(50), {}, "only one class"),
        (X, y, {"weights": y}, "only one class among the rows with positive weight"),
        (X[:0], y[:0], {}, "no rows"),
        (X, y[:-1], {}, "50 rows, but the target has 49"),
        (X, np.eye(50), {}, "shape"),
        (X, None, {}, "give the target"),
        (X, X[:, 0], {}, "50 values, not two"),
        (X, changed(y, 0, 9), {}, "probably mistakes"),
        (X, y, {"event": 2}, "never has the value 2"),
        (X, y, {"weights": changed(np.ones(50), 4, -1)}, "weights is -1 in row 4"),
        (X, y, {"weights": np.zeros(50)}, "zero in every row"),
        (X, y, {"weights": np.ones(49)}, "weights has shape"),
        (X, y, {"offset": changed(np.ones(50), 4, np.inf)}, "offset is infinity in row 4"),
        (X, y + 2, {"trials": 2}, "from 0 to the row's trials"),
        (X + 1j, y, {}, "real numbers"),
        ([["a"], ["b"]], [0, 1], {}, "numbers only"),
        (corrupted("indices", 5, 3), y, {}, "malformed.*index outside"),
        (corrupted("indices", 5, -1), y, {}, "malformed.*index outside"),
        (corrupted("indices", 5, 50, sparse.csc_matrix), y, {}, "malformed.*index outside"),
        (corrupted("indptr", 5, 1000), y, {}, "malformed.*indptr"),
        (corrupted("row", 5, 1000, sparse.coo_matrix), y, {}, "malformed"),
        (X, y, {"alpha": -1}, "alpha must be"),
        (X, y, {"alpha": 1, "l1_ratio": 1.5}, "l1_ratio must be a number"),
        (X, y, {"missing": "skip"}, "missing cannot be 'skip'"),
        (X, y, {"threads": 0}, "threads must be"),
        (D[:0], "y", {}, "no rows"),
        (D, "Y", {}, "no column 'Y'. Did you mean 'y'"),
        (D.assign(income=1), "y ~ incme", {}, "no column 'incme'. Did you mean 'income'"),
        (D.assign(income=1), "y ~ . - Income", {}, "no column 'Income'. Did you mean 'income'"),
        (D, "y ~ x + x^2", {}, r"no power. Write I\(x\*\*2\)"),
        (pd.concat([D, D]).assign(x=[*map(str, range(19)), "?"]), "y", {}, "'x' should hold numbers, but row 19"),
        (D.assign(lists=[[1]] * 10), "y", {}, "'lists' holds lists"),
        (D, "y ~ x +", {}, "cannot be read"),
        (D, "y ~ x + y", {}, "both sides"),
        (D, "y ~ lg(x)", {}, "Did you mean 'log'"),
        (D, "y ~ log(x - 1)", {}, "undefined in row 0.*'x' is 1"),
        (D, "y ~ poly(x, 10)", {}, "distinct values"),
        (D, "y ~ C(x)", {"reference": {"x": 11}}, "no level 11"),
        (D, "y", {"reference": {"x": 1}}, "not a category"),
        (D.assign(x=changed(D.x, 2, np.inf)), "y", {}, "'x' is infinity in row 2"),
        (D.assign(w=-D.x), "y", {"weights": "w"}, "'w' is -1 in row 0"),
        (D.assign(name=[*"abcdefghij"]), "y", {}, "'name' looks like an ID"),
        (D.assign(name=[*"ababababab"]), "y ~ log(name)", {}, "'name' should hold numbers, but row 0.* has 'a'"),
        (D.assign(day=pd.date_range("2020", periods=10)), "y", {}, "'day' holds dates"),
        (D.assign(mixed=[1, "a"] * 5), "y", {}, "'mixed' mixes types"),
        (D[["x", "x", "y"]], "y", {}, "More than one column is named 'x'"),
        ("nowhere.csv", "y", {}, "no file"),
    ],
)
def test_message_names_the_cause(data, target, options, message):
    with pytest.raises(lk.DataError, match=message):
        lk.fit(data, target, **options)


@pytest.mark.parametrize("row", [0, 77_777])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_one_bad_cell_in_large_data(row, value):
    large, labels = simulate(100_000, 6)
    with pytest.raises(lk.DataError, match=rf"'x4' is .* row {row} "):
        lk.LogisticRegression().fit(changed(large, (row, 4), value), labels)


def test_too_many_columns_without_a_penalty():
    wide = sparse.random(30_000, 20_000, 1e-3, "csr", rng=0)
    with pytest.raises(lk.DataError, match="too many for a fit without a penalty"):
        lk.fit(wide, np.arange(30_000) % 2)
