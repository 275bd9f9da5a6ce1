"""The server's own pages, and the web component."""

import re
from collections.abc import Awaitable, Callable
from pathlib import Path

from fastapi import APIRouter, Response

_STATIC = Path(__file__).with_name("static")
_PAGES = {"index.html": "/", "docs.html": "/docs"}
# Not from `mimetypes`: some Windows registries call scripts plain text, which browsers will not run.
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
# The files in static/check, each after those that it imports.
_COMPONENT_MODULES = ("texts", "camera", "socket", "style", "view", "light", "element")


def page_routes() -> APIRouter:
    router = APIRouter(include_in_schema=False)
    for file in _STATIC.iterdir():
        if file.suffix in _MEDIA_TYPES:
            path = _PAGES.get(file.name, f"/static/{file.name}")
            router.add_api_route(path, _sender(file.read_bytes(), file.suffix), methods=["GET", "HEAD"])
    # A browser runs another origin's module only with this header. The file is the same for everyone.
    component = _sender(_component_script().encode(), ".js", {"Access-Control-Allow-Origin": "*"})
    router.add_api_route("/static/iadg-check.js", component, methods=["GET", "HEAD"])
    return router


def _component_script() -> str:
    """Joins the modules into one file, which a site can copy, or let through its proxy by one path."""
    sources = ((_STATIC / "check" / f"{name}.js").read_text("utf-8") for name in _COMPONENT_MODULES)
    return re.sub(r'(?m)^import \{[^}]*\} from "\./\w+\.js";\n', "", "\n".join(sources))


def _sender(
    content: bytes, suffix: str, headers: dict[str, str] | None = None
) -> Callable[[], Awaitable[Response]]:
    async def send_file() -> Response:
        return Response(content, headers=headers, media_type=_MEDIA_TYPES[suffix])

    return send_file
