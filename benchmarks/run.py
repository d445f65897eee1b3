"""Prints the tables of docs/performance.md, for every backend that is installed.

    python benchmarks/run.py [--backend NAME ...] [--table NAME ...] [--seconds S]

It prints the GPU's tables where the backend has a GPU, and the CPU's where it has none.
"""

import argparse
import importlib.util
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor


def measure(backend, names, seconds):
    os.environ["KERAS_BACKEND"] = backend
    from tables import TABLES

    return {name: list(TABLES[name](seconds)) for name in names or TABLES}


def print_table(name, rows):
    """Backends add rows to a table, or columns to the rows that have the same case."""
    merged = {}
    for row in rows:
        key = tuple(row.get(column) for column in ("Mode", "Backend", "Size", "Case"))
        merged.setdefault(key, {}).update(row)
    columns = list(dict.fromkeys(column for row in rows for column in row))
    cells = ([row.get(column, "") for column in columns] for row in merged.values())
    print(f"\n<!-- {name} -->")
    for line in [columns, ["---"] * len(columns), *cells]:
        print("|", " | ".join(line), "|")


def main():
    installed = [name for name in ("jax", "tensorflow", "torch") if importlib.util.find_spec(name)]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", nargs="+", choices=installed, default=installed)
    parser.add_argument("--table", nargs="+", help="function names in tables.py; default: all")
    parser.add_argument("--seconds", type=float, default=1, help="time spent on each cell")
    args = parser.parse_args()

    tables = {}
    for backend in args.backend:
        # Keras picks its backend on import, so each needs a process of its own.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            measured = pool.submit(measure, backend, args.table, args.seconds).result()
        for name, rows in measured.items():
            tables.setdefault(name, []).extend(rows)
    for name, rows in tables.items():
        if rows:
            print_table(name, rows)


if __name__ == "__main__":
    main()
