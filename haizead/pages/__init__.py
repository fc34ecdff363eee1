"""The web pages, each put together as one self-contained text. It knows nothing of the other packages."""

import hashlib
from base64 import b64encode
from importlib.resources import files

_SHARED_SCRIPTS = ("common.js", "drawing.js", "gantt.js")


def page(name: str, *first_scripts: str) -> str:
    """Its policy lets no other script run, and nothing load from elsewhere."""
    scripts = [*first_scripts, "\n".join(map(_read, (*_SHARED_SCRIPTS, f"{name}.js")))]
    hashes = " ".join(f"'sha256-{b64encode(hashlib.sha256(each.encode()).digest()).decode()}'" for each in scripts)
    policy = (
        f"default-src 'none'; script-src {hashes}; style-src 'unsafe-inline'; img-src data: blob:; connect-src 'self'"
    )
    return "\n".join(
        (
            '<!DOCTYPE html>\n<html lang="en">\n<meta charset="utf-8">',
            f'<meta http-equiv="Content-Security-Policy" content="{policy}">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">\n<link rel="icon" href="data:,">',
            f"<title>Haizea {name}</title>\n<style>{_read('page.css')}</style>",
            _read(f"{name}.html"),
            *(f"<script>{each}</script>" for each in scripts),
            "</html>\n",
        )
    )


def _read(name: str) -> str:
    return files(__name__).joinpath(name).read_text(encoding="utf-8")
