"""A Sphinx extension for what plain Markdown cannot say: links to the API, and wrapped output."""

import re

from docutils import nodes
from sphinx import addnodes
from sphinx.application import Sphinx

# Matches `ByClass`, `kt.ByClass`, `ByClass(metric, 3)` and `Report.from_model`.
MENTION = re.compile(r"(?P<package>kt\.|keras_topk\.)?(?P<name>\w+)(\.\w+)?(\(.*\))?", re.DOTALL)
SENTENCE = re.compile(r"^- .*(\n  .*)+", re.MULTILINE)  # of a report, with its indented lines
NO_LINK_INSIDE = (nodes.reference, nodes.title, addnodes.desc_signature)


def section_of(node: nodes.Element) -> nodes.Element:
    while node.parent is not None and not isinstance(node, nodes.section):
        node = node.parent
    return node


def link_public_names(app: Sphinx, page: nodes.document, page_name: str) -> None:
    """Links the first mention of each public name in a section to that name's API page."""
    linked = set()
    for code in list(page.findall(nodes.literal)):
        mention = MENTION.fullmatch(code.astext())
        if not mention or isinstance(code.parent, NO_LINK_INSIDE):
            continue
        target = f"api/{mention['name']}"
        may_mean_keras = mention["name"] == "evaluate" and not mention["package"]
        if may_mean_keras or target == page_name or target not in app.env.found_docs:
            continue
        if (section_of(code), target) not in linked:
            linked.add((section_of(code), target))
            address = app.builder.get_relative_uri(page_name, target)
            code.replace_self(
                nodes.reference("", "", code.deepcopy(), refuri=address, internal=True)
            )


def wrap_long_output(app: Sphinx, page: nodes.document, page_name: str) -> None:
    """Lets commands and printed text wrap, unless that would scramble their columns."""
    for block in page.findall(nodes.literal_block):
        has_columns = re.search(r"\S {3,}\S", block.astext())
        if block.get("language") in ("text", "sh") and not has_columns:
            block["classes"].append("wrapped")
            # The report wraps its own sentences, which would then be wrapped a second time.
            block.rawsource = SENTENCE.sub(lambda x: x[0].replace("\n  ", " "), block.astext())
            block[:] = [nodes.Text(block.rawsource)]


def setup(app: Sphinx) -> None:
    app.connect("doctree-resolved", link_public_names)
    app.connect("doctree-resolved", wrap_long_output)
