"""The repository's Markdown files: their code blocks, links and anchors."""

import re
from collections import Counter
from typing import NamedTuple

from markdown_it import MarkdownIt

from tests.support.processes import ROOT

PAGES = sorted(str(path.relative_to(ROOT)) for path in (*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")))

_PARSER = MarkdownIt("commonmark").enable("table")


class CodeBlock(NamedTuple):
    language: str
    options: dict[str, str]  # the KEY=VALUE words after the language, which readers do not see
    text: str
    lines: slice  # where `text` is in the page


def code_blocks(text):
    for token in _PARSER.parse(text):
        if token.type == "fence":
            language, *options = token.info.split() or [""]
            lines = slice(token.map[0] + 1, token.map[1] - 1)
            yield CodeBlock(language, dict(option.split("=") for option in options), token.content, lines)


def with_blocks_replaced(text, replacements):
    """`replacements` pairs code blocks, in the page's order, with their new text."""
    lines = text.splitlines(keepends=True)
    for block, new_text in reversed(replacements):
        lines[block.lines] = [new_text]
    return "".join(lines)


def links(text):
    inline = (child for token in _PARSER.parse(text) for child in token.children or ())
    return [target for token in inline if (target := token.attrGet("href") or token.attrGet("src"))]


def anchors(text):
    """As GitHub makes them from headings."""
    tokens, seen = _PARSER.parse(text), Counter()
    for place, token in enumerate(tokens):
        if token.type == "heading_open":
            title = "".join(child.content for child in tokens[place + 1].children)
            anchor = re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
            yield f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor
            seen[anchor] += 1
