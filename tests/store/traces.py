"""Looking for a text in all that a store holds."""

import subprocess
from pathlib import Path

import servers


def traces(url, canary):
    """The files of a SQLite store, or the tables of a PostgreSQL dump, that hold the canary."""
    if not url.startswith("postgresql"):
        return {
            it.name
            for it in Path(url).parent.rglob("*")
            if it.is_file() and canary.encode() in it.read_bytes()
        }
    address, _, schema = url.rpartition("schema=")
    program = servers.POSTGRES / "pg_dump"
    dump = subprocess.run([program, "-n", schema, address[:-1]], capture_output=True, text=True, check=True)
    tables = [part for part in dump.stdout.split(f"\nCOPY {schema}.") if canary in part]
    return {part.split()[0] for part in tables}
