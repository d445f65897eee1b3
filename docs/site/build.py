"""Builds the manual as a site, in build/site. A warning or a broken link fails the build.

    python docs/site/build.py [FOLDER]

The pages in docs/ are plain Markdown, so that they can be read in the repository. This script
copies them to a temporary folder, adds what only a site needs, and runs Sphinx on the result.
"""

import argparse
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

import api_pages
from sphinx.cmd.build import build_main

HERE = Path(__file__).resolve().parent
DOCS = HERE.parent
ROOT = DOCS.parent

# The path in a Markdown link or picture, unless it has a scheme such as https:.
LINKED_PATH = re.compile(r"(?<=\]\()(?!\w+:)[^)#\s]+(?=(?:#[^)\s]*)?\))")
FENCED_CODE = re.compile(r"(^```.*?^```$)", re.MULTILINE | re.DOTALL)
PICTURE_SUFFIXES = (".png", ".svg")
LANGUAGES = {".py": "python", ".toml": "toml"}


def place_on_site(file: Path) -> Path:
    """Where a file of the repository goes among the site's sources."""
    if file.is_relative_to(DOCS):
        place = file.relative_to(DOCS)
    else:
        place = Path("project", *(part.lstrip(".") for part in file.relative_to(ROOT).parts))
    if file.suffix in (".md", *PICTURE_SUFFIXES):
        return place
    return place.with_name(f"{place.name}.md")


def copy_with_linked_files(file: Path, sources: Path) -> None:
    """Copies a file to the site's sources, and then every file that it links to."""
    copy = sources / place_on_site(file)
    if copy.exists():
        return
    copy.parent.mkdir(parents=True, exist_ok=True)
    if file.suffix in PICTURE_SUFFIXES:
        shutil.copy(file, copy)
    elif file.suffix == ".md":
        text, linked_files = with_links_for_site(file)
        copy.write_text(text, "utf-8")
        for linked in linked_files:
            copy_with_linked_files(linked, sources)
    else:
        copy.write_text(listing(file), "utf-8")


def with_links_for_site(page: Path) -> tuple[str, list[Path]]:
    """Returns a page's text with its links leading to the site's copies, and the linked files."""
    linked_files = []

    def link_on_site(match: re.Match[str]) -> str:
        file = (page.parent / match[0]).resolve()
        if not file.is_file():
            sys.exit(f"{page.relative_to(ROOT)} links to {match[0]}, which is not a file.")
        linked_files.append(file)
        return Path(os.path.relpath(place_on_site(file), place_on_site(page).parent)).as_posix()

    parts = FENCED_CODE.split(page.read_text("utf-8"))
    parts[::2] = [LINKED_PATH.sub(link_on_site, prose) for prose in parts[::2]]
    return "".join(parts), linked_files


def listing(file: Path) -> str:
    """A page that shows a source file, such as an example. It is not in the sidebar."""
    title = file.relative_to(ROOT).as_posix()
    language = LANGUAGES.get(file.suffix, "text")
    code = file.read_text("utf-8")
    return f"---\norphan: true\n---\n\n# {title}\n\n````{language}\n{code}````\n"


def sidebar(index: str) -> str:
    """The site's sidebar: for each section of the index, the pages that start its list items.

    Sphinx warns about a page that is left out, so the index cannot miss one.
    """
    trees = []
    for section in index.split("\n## ")[1:]:
        caption = section.partition("\n")[0]
        links = re.findall(r"^- \[(.+?)\]\((.+?)\.md\)", section, re.MULTILINE)
        entries = "\n".join(f"{title} <{page}>" for title, page in links)
        if entries:
            trees.append(f"\n```{{toctree}}\n:caption: {caption}\n:hidden:\n\n{entries}\n```\n")
    return "".join(trees)


def append(page: Path, text: str) -> None:
    page.write_text(page.read_text("utf-8") + text, "utf-8")


def main() -> int:
    parser = argparse.ArgumentParser(description="Builds the manual as a site.")
    parser.add_argument("folder", nargs="?", default=ROOT / "build" / "site", type=Path)
    folder = parser.parse_args().folder

    with tempfile.TemporaryDirectory() as temporary:
        sources = Path(temporary, "sources")
        for page in DOCS.rglob("*.md"):
            copy_with_linked_files(page, sources)
        append(sources / "index.md", sidebar((sources / "index.md").read_text("utf-8")))
        append(sources / "api.md", api_pages.write(sources))

        folders = ["--conf-dir", HERE, "--doctree-dir", Path(temporary, "trees"), sources, folder]
        status = build_main(["--quiet", "--fail-on-warning", *map(str, folders)])
    if status == 0:
        print(f"Open {folder / 'index.html'}")
    return status


if __name__ == "__main__":
    sys.exit(main())
