"""The web pages. It knows nothing of the other packages."""

import hashlib
import re
from base64 import b64encode
from importlib.resources import files

_SHARED = "common.js", "drawing.js", "gantt.js"
_REPORT = ("report/main.js",)
_MODULE_SYNTAX = re.compile(r"^import [^;]*;\n|^export ", re.MULTILINE)


def portal_files() -> dict[str, bytes]:
    own = (f"portal/{each.name}" for each in files(__name__).joinpath("portal").iterdir())
    names = [*_SHARED, "page.css", *(name for name in own if name.endswith((".html", ".css", ".js")))]
    return {name: _read(name).encode() for name in names}


def report_page(*first_scripts: str) -> str:
    """One text that stands alone. Its policy lets no other script run, and nothing load from elsewhere."""
    joined = _MODULE_SYNTAX.sub("", "\n".join(map(_read, (*_SHARED, *_REPORT))))  # a file: address can import none
    scripts = [*first_scripts, f'"use strict";\n{joined}']
    hashes = " ".join(f"'sha256-{b64encode(hashlib.sha256(each.encode()).digest()).decode()}'" for each in scripts)
    policy = f"default-src 'none'; script-src {hashes}; style-src 'unsafe-inline'; img-src data: blob:"
    return "\n".join(
        (
            '<!DOCTYPE html>\n<html lang="en">\n<meta charset="utf-8">',
            f'<meta http-equiv="Content-Security-Policy" content="{policy}">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">\n<link rel="icon" href="data:,">',
            f"<title>Haizea report</title>\n<style>{_read('page.css')}{_read('report/report.css')}</style>",
            _read("report/body.html"),
            *(f"<script>{each}</script>" for each in scripts),
            "</html>\n",
        )
    )


def _read(name: str) -> str:
    return files(__name__).joinpath(name).read_text(encoding="utf-8")
