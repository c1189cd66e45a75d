"""The # comments of a network file, which hold an expert's reasons and which a TOML parser drops."""

from __future__ import annotations

import re
import tomllib
from collections import defaultdict

_STRING = r'''"""(?:\\.|[^\\])*?"{3,5}|\'\'\'.*?\'{3,5}|"(?:\\.|[^"\\])*"|'[^']*\''''
# A line runs on through any string, in which # is only text.
_LINE = re.compile(rf"""(?P<code>(?:{_STRING}|[^#\n"'])*)(?P<comment>#[^\r\n]*)?""", re.DOTALL)
_HEADING = re.compile(r"""\[+\s*["']?(nodes|constants|saved_findings)["']?\s*(\..*)?\]""")


def comments_of(text: str) -> dict[str | None, list[str]]:
    r"""The comments of a valid file by node, and under None those about the whole network.

    Comments just above a heading belong to it. One at the end of a line is given that line's key.

    >>> comments_of('# Draft\n\n# From Table 2\n[nodes.Rain]\ntitle = "#1"  # A guess')
    {None: ['# Draft'], 'Rain': ['# From Table 2', '# title: A guess']}
    """
    found: dict[str | None, list[str]] = defaultdict(list)
    node, above, position = None, list[str](), 0
    while position <= len(text) and (line := _LINE.match(text, position)):
        code, comment = line["code"].strip(), line["comment"]
        position = text.find("\n", line.end()) + 1 or len(text) + 1
        if _HEADING.fullmatch(code):
            node = next(iter(tomllib.loads(code).get("nodes", {})), None)
        elif code and comment:
            key = re.split(r"[=\r\n]", code)[0].strip()
            comment = f"# {key}: {comment.lstrip('# ')}"
        above += [comment] if comment else []
        if above and (code or not comment or position > len(text)):
            found[node] += above
            above = []
    return dict(found)
