"""Run a model's export on an Arrow table, in its real runtime. Each gives a row of numbers for each row."""

import sqlite3
import tempfile
from contextlib import closing
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa

from . import servers


def _quoted(name, mark='"'):
    return mark + name.replace(mark, mark * 2) + mark


def _rows(table):
    return list(zip(*table.to_pydict().values()))


def in_sqlite(select, table):
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(f"CREATE TABLE t ({', '.join(map(_quoted, table.column_names))})")
        rows = [[cell.isoformat() if hasattr(cell, "isoformat") else cell for cell in row] for row in _rows(table)]
        database.executemany(f"INSERT INTO t VALUES ({', '.join('?' * table.num_columns)})", rows)
        return database.execute(f"SELECT {select} FROM t").fetchall()


@cache
def _duckdb():
    return duckdb.connect(config={"threads": 1}).execute("SET TimeZone = 'UTC'")


def in_duckdb(select, table):
    return _duckdb().register("t", table).execute(f"SELECT {select} FROM t").fetchall()


def _sql_type(kind, timestamp):
    if pa.types.is_timestamp(kind):
        return timestamp + "TZ" * bool(kind.tz and timestamp == "TIMESTAMP")
    names = {"bool": "BOOLEAN", "double": "DOUBLE PRECISION", "float": "FLOAT4", "date32[day]": "DATE"}
    return "BIGINT" if pa.types.is_integer(kind) else names.get(str(kind), "TEXT")


def _in_server(connection, mark, timestamp, select, table, rows):
    columns = ", ".join(f"{_quoted(own.name, mark)} {_sql_type(own.type, timestamp)}" for own in table.schema)
    with connection.cursor() as cursor:
        cursor.execute("DROP TABLE IF EXISTS t")
        cursor.execute(f"CREATE TEMPORARY TABLE t (place INTEGER, {columns})")
        slots = ", ".join(["%s"] * (table.num_columns + 1))
        cursor.executemany(f"INSERT INTO t VALUES ({slots})", [(at, *row) for at, row in enumerate(rows)])
        cursor.execute(f"SELECT {select} FROM t ORDER BY place")
        return cursor.fetchall()


def in_postgres(select, table):
    return _in_server(servers.postgres(), '"', "TIMESTAMP", select, table, _rows(table))


def in_mariadb(select, table):
    """It has no NaN, so that is stored as NULL."""
    rows = [[cell if cell == cell else None for cell in row] for row in _rows(table)]
    return _in_server(servers.mariadb(), "`", "DATETIME(6)", select, table, rows)


def _as_sql(run, dialect, model, table, **options):
    rows = run(model.to_sql(dialect, **options), table)
    assert all(value == value for row in rows for value in row), "A row without a score must be NULL, and not NaN."
    return np.array(rows, float)


def python_module(model, **options):
    exec(model.to_python(**options), names := {})
    return names


def _as_python(model, table, of=None, booleans=(), **options):
    function = python_module(model, **options)["score" if of == "score" else "predict_proba"]
    return _chosen(model, np.array([*map(function, table.to_pylist())], float), of)


def _chosen(model, results, of):
    return results if of in (None, "score") else results[:, model.classes.index(of)]


def onnx_session(model, **options):
    import onnx
    import onnxruntime

    with tempfile.TemporaryDirectory() as folder:
        model.to_onnx(path := Path(folder, "model.onnx"), **options)
        onnx.checker.check_model(path, full_check=True)
        (settings := onnxruntime.SessionOptions()).intra_op_num_threads = 1
        return onnxruntime.InferenceSession(path, settings)


def _as_onnx(model, table, of=None, booleans=(), **options):
    session, feed = onnx_session(model, **options), {}
    for own in session.get_inputs():
        cells = table[own.name].to_pylist()
        is_text = own.type == "tensor(string)"
        cells = ["" if cell is None else str(cell) for cell in cells] if is_text else cells
        feed[own.name] = np.array(cells, object if is_text else float)[:, None]
    results = session.run(None, feed)[of == "score"]
    return _chosen(model, np.broadcast_to(results, (table.num_rows, results.shape[1])), of)


#: Those that this machine has.
DATABASES = {"sqlite": in_sqlite, "duckdb": in_duckdb}
DATABASES |= {"postgres": in_postgres} if servers.is_installed("postgres") else {}
DATABASES |= {"mariadb": in_mariadb} if servers.is_installed("mariadbd") else {}
RUNTIMES = {name: partial(_as_sql, run, name) for name, run in DATABASES.items()}
RUNTIMES |= {
    f"shared SQL in {name}": partial(_as_sql, run, None) for name, run in DATABASES.items() if name != "mariadb"
}
RUNTIMES |= {"python": _as_python} | ({"onnx": _as_onnx} if find_spec("onnxruntime") else {})
