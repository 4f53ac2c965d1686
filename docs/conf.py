"""Sphinx's settings for the manual's site, which `tools/dev docs` builds.

The pages are plain Markdown, with none of Sphinx's directives. The navigation is made from
index.md, so a page that is not listed there fails the build.
"""

import re

project = html_title = "Waypost"
extensions = ["myst_parser"]
myst_heading_anchors = 4
highlight_language = "text"

html_theme = "furo"
html_copy_source = html_show_copyright = html_use_index = False
# The summaries are fetched, which a browser forbids for a page that is opened as a file.
html_show_search_summary = False


def add_navigation(_app, page, source):
    """Appends to the index a hidden table of contents for each of its sections."""
    if page != "index":
        return
    for section in source[0].split("\n## ")[1:]:
        caption = section.partition("\n")[0]
        pages = "\n".join(re.findall(r"^\| \[.*?\]\((.*?)\.md\)", section, re.M))
        source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n{pages}\n```\n"


def setup(app):
    app.connect("source-read", add_navigation)
