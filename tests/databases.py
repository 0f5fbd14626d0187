"""Real databases, each as a function from a table and a statement to the rows that it selects."""

import os
import shutil
import socket
import sqlite3
import subprocess
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import polars as pl
from known import wait_for

TABLE = 'to"day'
TYPES = {pl.Float64: "DOUBLE PRECISION", pl.Int64: "BIGINT", pl.Boolean: "BOOLEAN"}


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def selected(connection, mark, frame, statement):
    """The rows in the order of the frame. `mark` is the driver's placeholder."""
    frame = frame.with_columns(place=pl.int_range(pl.len()))
    columns = (f"{quoted(name)} {TYPES.get(kind, 'TEXT')}" for name, kind in frame.schema.items())
    cursor = connection.cursor()
    cursor.execute(f"DROP TABLE IF EXISTS {quoted(TABLE)}")
    cursor.execute(f"CREATE TABLE {quoted(TABLE)} ({', '.join(columns)})")
    row = f"({', '.join([mark] * frame.width)})"
    cells = [cell for cells in frame.rows() for cell in cells]
    cursor.execute(f"INSERT INTO {quoted(TABLE)} VALUES {', '.join([row] * len(frame))}", cells)
    cursor.execute(statement)
    names = [column[0] for column in cursor.description]
    rows = pl.DataFrame(cursor.fetchall(), names, orient="row", infer_schema_length=None)
    return rows.sort("place").drop("place")


def in_duckdb(frame, statement):
    import duckdb

    offline = {"autoinstall_known_extensions": False, "threads": 1}
    with duckdb.connect(config=offline) as connection:
        return selected(connection, "?", frame, statement)


def in_sqlite(frame, statement):
    with closing(sqlite3.connect(":memory:")) as connection:
        return selected(connection, "?", frame, statement)


def postgresql_programs():
    """The folder with them, if they are installed."""
    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")), shutil.which("initdb")]
    return next((Path(path).parent for path in found if path), None)


@contextmanager
def postgresql():
    """A new server on loopback, which refuses to run as root."""
    import psycopg

    programs = postgresql_programs()
    user = "nobody" if os.geteuid() == 0 else None
    with closing(socket.create_server(("127.0.0.1", 0))) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)
        how = {"user": user, "cwd": folder, "stdout": subprocess.DEVNULL}
        start = ["-D", folder, "-U", "tester", "-A", "trust", "-E", "UTF8", "--no-locale", "-N"]
        subprocess.run([programs / "initdb", *start], check=True, timeout=120, **how)
        serve = ["-D", folder, "-h", "127.0.0.1", "-p", str(port), "-k", "", "-F", "-B", "16MB"]
        server = subprocess.Popen([programs / "postgres", *serve], stderr=subprocess.DEVNULL, **how)
        try:
            asks = [programs / "pg_isready", "-q", "-h", "127.0.0.1", "-p", str(port)]
            wait_for(lambda: subprocess.run(asks, check=False).returncode == 0, 60)
            address = f"host=127.0.0.1 port={port} user=tester dbname=postgres"
            with psycopg.connect(address, autocommit=True) as connection:
                yield lambda frame, statement: selected(connection, "%s", frame, statement)
        finally:
            server.terminate()
            server.wait(60)
