"""Sphinx's settings. Run build.py, which prepares the sources, and not Sphinx itself."""

import re

from docutils import nodes
from sphinx import addnodes
from sphinx.application import Sphinx

import keras_topk

project = "keras_topk"
release = keras_topk.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinx_copybutton"]

myst_heading_anchors = 4  # the same anchors as in the repository
smartquotes = False

default_role = "literal"  # docstrings put code in single backticks
highlight_language = "none"  # and formulas in literal blocks
autodoc_member_order = "bysource"
autodoc_typehints = "none"  # most are `Any`, and the docstrings say more
autodoc_preserve_defaults = True
add_module_names = False
napoleon_use_ivar = True
napoleon_use_rtype = False
python_maximum_signature_line_length = 80
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"keras_topk {release}"
html_static_path = ["style.css"]
html_css_files = ["style.css"]
html_copy_source = False
html_show_copyright = False
copybutton_exclude = ".linenos, .gp, .go"  # a session is copied without its prompts and output

# Matches `ByClass`, `kt.ByClass` and `ByClass(metric, 3)`.
MENTION = re.compile(r"(?P<package>kt\.|keras_topk\.)?(?P<name>\w+)(\(.*\))?", re.DOTALL)
NO_LINK_INSIDE = (nodes.reference, nodes.title, addnodes.pending_xref, addnodes.desc_signature)


def link_public_names(app: Sphinx, page: nodes.document) -> None:
    """Links the first mention of each public name in a section to that name's API page."""
    linked = set()
    for code in list(page.findall(nodes.literal)):
        mention = MENTION.fullmatch(code.astext())
        if not mention or isinstance(code.parent, NO_LINK_INSIDE):
            continue
        name = mention["name"]
        target = f"api/{name}"
        may_be_keras = name == "evaluate" and not mention["package"]
        if may_be_keras or target == app.env.docname or target not in app.env.found_docs:
            continue
        section = code
        while section.parent is not None and not isinstance(section, nodes.section):
            section = section.parent
        if (id(section), name) not in linked:
            linked.add((id(section), name))
            link = addnodes.pending_xref(
                refdomain="std", reftype="doc", reftarget=f"/{target}", refexplicit=True
            )
            code.replace_self(link)
            link.append(nodes.inline("", "", code))


def setup(app: Sphinx) -> None:
    app.connect("doctree-read", link_public_names)
