"""The examples and links in the README and the manual."""

import doctest
import re

import pytest
from helpers import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(python|pycon)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def page_id(page):
    return page.relative_to(ROOT).as_posix().removeprefix("docs/")


def run_session(code, names, page):
    """Checks a block of prompts and their output, and keeps the names that it defines."""
    session = doctest.DocTestParser().get_doctest(code, names, page.name, None, 0)
    results = doctest.DocTestRunner().run(session, clear_globs=False)
    assert results.attempted
    assert not results.failed
    names.update(session.globs)


@pytest.mark.any_backend
@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=page_id
)
def test_page(page, tmp_path, monkeypatch):
    """A page's blocks run in order in an empty folder, with no names but those they define."""
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, code in BLOCK.findall(page.read_text()):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        else:
            run_session(code, names, page)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text().lower(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


@pytest.mark.any_backend
@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=page_id)
def test_links_lead_to_files_and_headings(page):
    broken = []
    for path, anchor in re.findall(r"\]\((?!https://)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{path}#{anchor}")
    assert broken == []
