"""Finds the manual's examples and runs them, for the tests and for `renew_outputs.py`."""

import contextlib
import doctest
import io
import re
from pathlib import Path

import keras

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]

# A block of code, perhaps followed by a block that shows what it prints.
EXAMPLE = re.compile(
    r"^```(?P<language>python|pycon)\n(?P<code>.*?)^```$"
    r"(?:\n\n<!-- (?P<part>[^\n]*output[^\n]*) -->\n```text\n(?P<output>.*?)^```$)?",
    re.MULTILINE | re.DOTALL,
)
CHOSEN_BACKEND = re.compile(r'^os.environ\["KERAS_BACKEND"\] = "(\w+)"', re.MULTILINE)


def run_examples(page, names):
    """Runs a page's examples in order, and yields each one's match with the output to show for it.

    The examples share the dict `names`. One that is written for another backend is passed over.
    """
    for example in EXAMPLE.finditer(page.read_text("utf-8")):
        backend = CHOSEN_BACKEND.search(example["code"])
        if backend and backend[1] != keras.backend.backend():
            continue
        if example["language"] == "pycon":
            check_session(example["code"], names, page)
            continue
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(compile(example["code"], page.name, "exec"), names)
        yield example, part_to_show(printed.getvalue(), example["part"] or "output")


def part_to_show(printed, part):
    """Cuts what an example printed, as the comment above its block of output asks."""
    printed = "\n".join(line.rstrip() for line in printed.splitlines())
    if part == "last line of output":
        printed = printed.rpartition("\n")[2]
    elif part != "output":
        heading = re.fullmatch(r'output before "(.+)"', part)[1]
        printed = printed[: printed.index(f"\n{heading}")]
    return printed.rstrip() + "\n"


def check_session(code, names, page):
    """Checks a block of prompts and their output, and keeps the names that it defines."""
    session = doctest.DocTestParser().get_doctest(code, names, page.name, None, 0)
    results = doctest.DocTestRunner().run(session, clear_globs=False)
    assert results.attempted
    assert not results.failed
    names.update(session.globs)


def made_pictures(page):
    """The pictures in docs/images that a page shows. Its examples save them under those names."""
    paths = re.findall(r"!\[[^]]*\]\(([^)]+)\)", page.read_text("utf-8"))
    pictures = [(page.parent / path).resolve() for path in paths]
    return [picture for picture in pictures if picture.parent == ROOT / "docs" / "images"]
