"""Measures the tables of docs/performance.md, for every backend that is installed.

It measures the GPU's tables where the backend has a GPU, and the CPU's where it has none.
"""

import argparse
import importlib.util
import multiprocessing
import os
import re
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BACKENDS = ("jax", "tensorflow", "torch")


def measure(backend, args):
    """Returns the rows of each table on one backend."""
    os.environ["KERAS_BACKEND"] = backend
    import tables

    if args.against:
        return {"against": list(tables.against_checkout(args.against, args.seconds))}
    if unknown := set(args.table or ()) - set(tables.TABLES):
        raise ValueError(f"There is no table {unknown}. Choose from {list(tables.TABLES)}.")
    measured = {}
    for name in args.table or tables.TABLES:
        start = time.perf_counter()
        measured[name] = list(tables.TABLES[name](args.seconds))
        print(f"{backend}, {name}: {time.perf_counter() - start:.0f} s", file=sys.stderr)
    return measured


def as_markdown(name, rows):
    """Backends add rows to a table, or columns to the rows that have the same case."""
    merged = {}
    for row in rows:
        key = tuple(row.get(column) for column in ("Mode", "Backend", "Size", "Case"))
        merged.setdefault(key, {}).update(row)
    columns = list(dict.fromkeys(column for row in rows for column in row))
    cells = [[row.get(column, "") for column in columns] for row in merged.values()]
    lines = [f"| {' | '.join(line)} |\n" for line in [columns, ["---"] * len(columns), *cells]]
    return f"<!-- {name} -->\n" + "".join(lines)


def write_to_docs(name, markdown):
    """Replaces the table that follows the comment `<!-- name -->`, on whichever page has it."""
    old_table = re.compile(rf"<!-- {name} -->\n(\|.*\n)*")
    for page in (ROOT / "docs").rglob("*.md"):
        text, count = old_table.subn(lambda _: markdown, page.read_text(encoding="utf-8"))
        if count:
            page.write_text(text, encoding="utf-8")
            return
    print(f"No page has a table marked <!-- {name} -->.", file=sys.stderr)


def main():
    installed = [name for name in BACKENDS if importlib.util.find_spec(name)]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", nargs="+", choices=installed, default=installed)
    parser.add_argument("--table", nargs="+", help="names from the end of tables.py; default: all")
    parser.add_argument("--seconds", type=float, default=1, help="time spent on each cell")
    parser.add_argument("--write", action="store_true", help="also replace the tables in docs/")
    parser.add_argument(
        "--against", metavar="FOLDER", help="instead, time top-5 against another checkout"
    )
    args = parser.parse_args()

    # Every process then measures this checkout, whichever one is installed.
    sys.path.insert(0, str(ROOT))
    tables = {}
    for backend in args.backend:
        # Keras picks its backend on import, so each needs a process of its own.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            measured = pool.submit(measure, backend, args).result()
        for name, rows in measured.items():
            tables.setdefault(name, []).extend(rows)
    for name, rows in tables.items():
        if rows:
            markdown = as_markdown(name, rows)
            print(markdown)
            if args.write:
                write_to_docs(name, markdown)


if __name__ == "__main__":
    main()
