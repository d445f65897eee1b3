"""Sphinx's settings. Run build.py, which prepares the sources, and not Sphinx itself."""

import keras_topk

project = "keras_topk"
release = keras_topk.__version__
extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.napoleon",
    "sphinx_copybutton",
    "page_tweaks",
]

myst_heading_anchors = 4  # the same anchors as in the repository
smartquotes_action = "D"  # dashes only, as in the lists of arguments

default_role = "literal"  # docstrings put code in single backticks
highlight_language = "none"  # and formulas in literal blocks
autodoc_typehints = "none"  # most are `Any`, and the docstrings say more
autodoc_preserve_defaults = True
add_module_names = False
napoleon_use_ivar = True
napoleon_use_rtype = False
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"keras_topk {release}"
html_static_path = ["style.css"]
html_css_files = ["style.css"]
html_copy_source = False
html_show_copyright = False
copybutton_exclude = ".linenos, .gp, .go"  # a session is copied without its prompts and output
