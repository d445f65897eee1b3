"""Runs pages of the manual, and writes their real output and pictures into them.

    python tests/project/renew_outputs.py [PAGE ...]

It renews each picture in docs/images that the page's examples save, and each text block that
follows a block of Python and one of these comments:

    <!-- output -->
    <!-- last line of output -->
    <!-- output before "The start of a line" -->

The pages show TensorFlow's output. Read the text around it afterwards, which may quote numbers.
"""

import contextlib
import shutil
import sys
import tempfile
from pathlib import Path

from pages import EXAMPLE, PAGES, made_pictures, run_examples


def shows_output(page):
    return any(example["part"] for example in EXAMPLE.finditer(page.read_text("utf-8")))


def renew(page):
    text = page.read_text("utf-8")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        outputs = list(run_examples(page, {}))
        for picture in made_pictures(page):
            shutil.copy(picture.name, picture)

    # From the end, so that the earlier matches keep their positions.
    for example, output in reversed(outputs):
        if example["part"]:
            text = text[: example.start("output")] + output + text[example.end("output") :]
    page.write_text(text, "utf-8")


if __name__ == "__main__":
    chosen = [Path(name).resolve() for name in sys.argv[1:]]
    for page in chosen or [page for page in PAGES if shows_output(page)]:
        renew(page)
        print(f"Renewed {page}")
