"""A request's form, read into memory within the limits on size and time."""

import asyncio
import logging
import sys
from collections.abc import AsyncGenerator
from typing import NamedTuple

from starlette.datastructures import FormData, UploadFile
from starlette.exceptions import HTTPException
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request

from iadg.server.limits import ServerLimits
from iadg.server.schema import UPLOAD_FORM

_FIELDS = UPLOAD_FORM["content"]["multipart/form-data"]["schema"]["properties"]
_MAX_TEXT_FIELDS = 16
_HOW_TO_SEND = "send multipart/form-data with the picture or video in the field `file`"

# Its warnings quote bytes of the upload.
logging.getLogger("python_multipart").setLevel(logging.CRITICAL)


class Upload(NamedTuple):
    name: str
    content: bytes
    face: str
    preview: bool


class _InMemoryParser(MultiPartParser):
    spool_max_size = sys.maxsize  # Starlette moves larger files to disk
    complete = False

    def on_end(self) -> None:
        self.complete = True


def check_headers(request: Request, limits: ServerLimits) -> None:
    """Refuses what can be refused without reading the body."""
    _check_size(int(request.headers.get("content-length", 0)), limits)
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        raise HTTPException(422, _HOW_TO_SEND)
    for name in request.query_params:
        if name in _FIELDS:
            raise HTTPException(422, f"`{name}` is a field of the form, not of the URL")
        raise HTTPException(422, f"unknown parameter {_quoted(name)}; the URL takes none")


async def read_upload(request: Request, limits: ServerLimits) -> Upload:
    parser = _InMemoryParser(
        request.headers, body_chunks(request, limits), max_files=1, max_fields=_MAX_TEXT_FIELDS
    )
    try:
        form = await parser.parse()
    except MultiPartException as error:
        raise HTTPException(422, f"the form cannot be read: {error.message}") from None
    try:
        if not parser.complete:
            raise HTTPException(422, "the form is cut short")
        return await _from_form(form)
    finally:
        await form.close()


async def _from_form(form: FormData) -> Upload:
    file = form.get("file")
    if not isinstance(file, UploadFile):
        raise HTTPException(422, f"no file was uploaded: {_HOW_TO_SEND}")
    # A client whose `threshold` was passed over would take `live` to mean more than it does.
    for name in form:
        if name not in _FIELDS:
            known = ", ".join(f"`{field}`" for field in _FIELDS)
            raise HTTPException(422, f"unknown field {_quoted(name)}; the form takes only {known}")
        if len(form.getlist(name)) > 1:
            raise HTTPException(422, f"`{name}` is given more than once")
    face, preview = _choice(form, "face"), _choice(form, "preview")
    return Upload(file.filename or "", await file.read(), face, preview == "true")


def _choice(form: FormData, name: str) -> str:
    field = _FIELDS[name]
    value = str(form.get(name, "")).strip().lower() or field["default"]
    if value not in field["enum"]:
        raise HTTPException(422, f"`{name}` is {' or '.join(f'`{choice}`' for choice in field['enum'])}")
    return value


def _quoted(name: str) -> str:
    return repr(name if len(name) <= 40 else f"{name[:40]}…")


async def body_chunks(request: Request, limits: ServerLimits) -> AsyncGenerator[bytes]:
    stream, size = request.stream(), 0
    clock = asyncio.get_running_loop().time
    deadline = clock() + limits.upload_seconds
    while True:
        try:
            async with asyncio.timeout_at(min(deadline, clock() + limits.stall_seconds)):
                chunk = await anext(stream, None)
        except TimeoutError:
            raise HTTPException(
                408,
                f"the upload took over {limits.upload_seconds:g} s or stalled for {limits.stall_seconds:g} s",
            ) from None
        if chunk is None:
            return
        size += len(chunk)
        _check_size(size, limits)
        yield chunk


def _check_size(size: int, limits: ServerLimits) -> None:
    if size > limits.megabytes * 1e6:
        raise HTTPException(413, f"the request is over the limit of {limits.megabytes:g} MB")
