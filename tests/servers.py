"""PostgreSQL and MariaDB on loopback, each started at its first use, in a folder of its own."""

import atexit
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from functools import cache
from glob import glob
from pathlib import Path

import psycopg
import pymysql

_PATH = os.pathsep.join([os.environ["PATH"], "/usr/sbin", *glob("/usr/lib/postgresql/*/bin")])
#: Neither server runs as root.
_USER = {"user": "nobody"} if hasattr(os, "geteuid") and os.geteuid() == 0 else {}
_UNICODE = "ALTER DATABASE test CHARACTER SET utf8mb4"


def is_installed(program):
    """CI sets the variable, so that a missing server fails the tests and is not passed over."""
    return bool(shutil.which(program, path=_PATH) or os.environ.get("REQUIRE_RUNTIMES"))


def _serve(prepare, start, connect, stop_signal):
    folder = tempfile.mkdtemp(prefix="logitkit-database-")
    atexit.register(shutil.rmtree, folder)
    if _USER:
        shutil.chown(folder, **_USER)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with Path(folder, "log").open("wb") as log:
        options = {"cwd": folder, "env": os.environ | {"PATH": _PATH}, "stdout": log, "stderr": log, **_USER}
        subprocess.run(prepare.format(folder=folder).split(), check=True, **options)
        server = subprocess.Popen(start.format(folder=folder, port=port).split(), **options)
    atexit.register(lambda: (server.send_signal(stop_signal), server.wait()))
    for _ in range(1200):
        try:
            connection = connect(port)
        except psycopg.OperationalError, pymysql.OperationalError:
            assert server.poll() is None, Path(folder, "log").read_text()
            time.sleep(0.1)
        else:
            atexit.register(connection.close)
            return connection
    raise TimeoutError(Path(folder, "log").read_text())


@cache
def postgres():
    return _serve(
        "initdb -D {folder}/data -U tests -A trust -E UTF8 --locale=C.UTF-8 --no-sync",
        "postgres -D {folder}/data -h 127.0.0.1 -p {port} -k {folder} -F -c timezone=UTC -c jit=off",
        lambda port: psycopg.connect(host="127.0.0.1", port=port, user="tests", dbname="postgres", autocommit=True),
        signal.SIGINT,
    )


@cache
def mariadb():
    common = "--no-defaults --datadir={folder}/data --innodb-log-file-size=4M"
    return _serve(
        f"mariadb-install-db {common}",
        f"mariadbd {common} --bind-address=127.0.0.1 --port={{port}} --socket={{folder}}/socket --skip-grant-tables",
        lambda port: pymysql.connect(
            host="127.0.0.1", port=port, database="test", autocommit=True, init_command=_UNICODE
        ),
        signal.SIGKILL,
    )
