"""Prints the tables of docs/performance.md, for every backend that is installed.

    python benchmarks/run.py [--backend NAME ...] [--table NAME ...] [--seconds S]

Times are medians, in milliseconds.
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


def as_text(cell):
    if isinstance(cell, float):
        return f"{cell:.0f}" if cell >= 100 else f"{cell:.1f}" if cell >= 10 else f"{cell:.2f}"
    return str(cell)


def print_table(name, rows):
    columns = list(dict.fromkeys(column for row in rows for column in row))
    lines = [columns, ["---"] * len(columns), *([row.get(c, "") for c in columns] for row in rows)]
    print(f"\n## {name}\n")
    for line in lines:
        print("|", " | ".join(map(as_text, line)), "|")


def main():
    installed = [name for name in ("jax", "tensorflow", "torch") if importlib.util.find_spec(name)]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", nargs="+", choices=installed, default=installed)
    parser.add_argument("--table", nargs="+", help="function names in tables.py; default: all")
    parser.add_argument("--seconds", type=float, default=2, help="time spent on each row")
    args = parser.parse_args()

    tables = {}
    for backend in args.backend:
        # Keras picks its backend on import, so each needs a process of its own.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            measured = pool.submit(measure, backend, args.table, args.seconds).result()
        for name, rows in measured.items():
            tables.setdefault(name, []).extend(rows)
    for name, rows in tables.items():
        print_table(name, rows)


if __name__ == "__main__":
    main()
