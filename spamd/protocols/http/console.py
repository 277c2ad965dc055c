"""The web console's files. They hold no data: the page asks the API, with the token, for all that it shows."""

from importlib.resources import files
from pathlib import PurePath
from typing import NamedTuple

_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    # With no policy allowed, the browser refuses to turn any string into markup.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
_HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


class Page(NamedTuple):
    body: bytes
    headers: dict[str, str]


# Read once, so no request names a file, and an upgrade on disk cannot mix a new page with the running API.
_PAGES = {
    "/" if file.name == "index.html" else f"/console/{file.name}": Page(
        file.read_bytes(), _HEADERS | {"Content-Type": f"{kind}; charset=utf-8"}
    )
    for file in (files("spamd.protocols.http") / "console_files").iterdir()
    if (kind := _TYPES.get(PurePath(file.name).suffix))
}


def console_file(path: str) -> Page | None:
    return _PAGES.get(path)
