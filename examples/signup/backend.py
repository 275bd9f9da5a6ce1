"""A sign-up backend with a selfie check. docs/signup.md walks through it.

IADG_API_KEY is the iadg server's key. IADG_URL is where this backend reaches that server, and
IADG_PUBLIC_URL where browsers do, if that differs.
"""

import base64
import html
import logging
import os
import secrets
import threading
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import httpx
from fastapi import Body, Cookie, FastAPI, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse

IADG_URL = os.environ.get("IADG_URL", "http://127.0.0.1:8000")
PUBLIC_URL = os.environ.get("IADG_PUBLIC_URL", IADG_URL).rstrip("/")
SUPPORT = "support@example.com"  # where a person confirms those who cannot pass
MAX_ATTEMPTS = 3
MAX_STARTS = 15  # a cancel costs no try, so without this an attacker could cancel until a check went well
POLL_SECONDS = 60  # well within the five minutes for which iadg keeps a result

iadg = httpx.Client(base_url=IADG_URL, headers={"Authorization": f"Bearer {os.environ['IADG_API_KEY']}"})
app = FastAPI(openapi_url=None)

# These stand for your database, and the locks for its transactions.
locks = defaultdict[str, threading.Lock](threading.Lock)
visitors: dict[str, tuple[str, str]] = {}  # a visitor's cookie → their address and their session's id
open_sessions: dict[str, str] = {}  # an address → the id of its session, until the result has been used
verdicts: dict[str, str] = {}  # a session's id → its verdict, or "review"
attempts = Counter[str]()  # an address → its checks that reached a verdict
starts = Counter[str]()  # an address → all of its checks
needs_more_light: set[str] = set()  # the ids of sessions whose colours did not show on the face
awaiting_review: dict[str, bytes] = {}  # an address → its selfie from a check without colours
accounts: dict[str, bytes] = {}  # an address → its selfie, for face matching
excused_from_turning: set[str] = set()  # your support staff add to it; the browser cannot


@app.get("/")
def page() -> HTMLResponse:
    text = Path(__file__).with_name("page.html").read_text("utf-8")
    text = text.replace("IADG_PUBLIC_URL", html.escape(PUBLIC_URL))
    return HTMLResponse(text.replace("MAX_ATTEMPTS", str(MAX_ATTEMPTS)))


@app.post("/start")
def start(
    email: Annotated[str, Body(max_length=254)], sensitive_to_light: Annotated[bool, Body()] = False
) -> Response:
    email = email.strip().lower()
    with locks[email]:
        collect_result(email)
        if email in accounts:
            return answer(403, "This address already has an account. Please sign in, or contact support.")
        if attempts[email] >= MAX_ATTEMPTS or starts[email] >= MAX_STARTS:
            return answer(403, f"This address has no tries left. Please write to {SUPPORT}.", tries_left=0)
        if email in open_sessions:  # an address has one check at a time, or the limit would mean nothing
            delete_session(open_sessions[email])
        options = {"passive": email in excused_from_turning, "light": not sensitive_to_light}
        session = iadg.post("/v1/sessions", json=options).raise_for_status().json()
        open_sessions[email] = session["id"]
        starts[email] += 1
    poll_later(email, session["id"])
    visitor = secrets.token_urlsafe()
    visitors[visitor] = email, session["id"]
    response = JSONResponse({"token": session["token"], "tries_left": MAX_ATTEMPTS - attempts[email]})
    response.set_cookie("visitor", visitor, httponly=True, samesite="strict")
    return response


@app.post("/finish")
def finish(visitor: Annotated[str, Cookie()] = "") -> Response:
    """The page only says when to look. The verdict comes from iadg, for the id that this backend kept."""
    if visitor not in visitors:
        return answer(403, "Take the check first.")
    email, session_id = visitors[visitor]
    with locks[email]:
        collect_result(email)
    verdict, tries_left = verdicts.get(session_id), MAX_ATTEMPTS - attempts[email]
    if verdict == "live":
        return answer(200, f"Welcome, {email}. Your account is ready.")
    if verdict == "review":
        return answer(202, "Thank you. Our staff will write to you, to finish signing up in another way.")
    if verdict is None:
        return answer(403, "The check did not finish, so it does not count.", tries_left=tries_left)
    # The score and the reason stay here: they would help an attacker to improve.
    advice = "Please try again." if tries_left else "Please contact support."
    if tries_left and session_id in needs_more_light:
        advice = "Make your screen brighter, or move out of the sun, and try again."
    return answer(403, f"We could not confirm that it is you. {advice}", tries_left=tries_left)


def collect_result(email: str) -> None:
    """Acts on the address's session if it has ended. The caller holds the address's lock."""
    if (session_id := open_sessions.get(email)) is None:
        return
    response = iadg.get(f"/v1/sessions/{session_id}")
    result = {"verdict": "error"} if response.status_code == 404 else response.raise_for_status().json()
    if result["verdict"] is None:
        return
    del open_sessions[email]  # iadg would give this result again, so this line makes it count only once
    if result["verdict"] != "error":  # a cancel, a reload or a fault costs the visitor no try
        verdicts[session_id] = result["verdict"]
        attempts[email] += 1
    if "light_not_seen" in result.get("hints", ()):
        needs_more_light.add(session_id)
    if result["verdict"] == "live" and result["light"]:
        accounts[email] = base64.b64decode(result["best_frame"])
    elif result["verdict"] == "live":
        # Anyone can ask for no colours, and a replay can pass without them. So staff open this account.
        verdicts[session_id], awaiting_review[email] = "review", base64.b64decode(result["best_frame"])
    with suppress(httpx.HTTPError):  # it expires by itself too
        delete_session(session_id)


def delete_session(session_id: str) -> None:
    if (response := iadg.delete(f"/v1/sessions/{session_id}")).status_code != 404:
        response.raise_for_status()


def poll_later(email: str, session_id: str) -> None:
    """A verdict counts even if the page never posts to /finish. Use your job queue for this."""

    def poll() -> None:
        with locks[email], suppress(httpx.HTTPError):
            collect_result(email)
        if open_sessions.get(email) == session_id:
            poll_later(email, session_id)

    timer = threading.Timer(POLL_SECONDS, poll)
    timer.daemon = True
    timer.start()


def answer(status: int, detail: str, **more: int) -> Response:
    return JSONResponse({"detail": detail, **more}, status)


@app.exception_handler(httpx.HTTPError)
def unavailable(request: Request, error: Exception) -> Response:
    # The error's own text would hold the session's id.
    cause = error.response.status_code if isinstance(error, httpx.HTTPStatusError) else type(error).__name__
    logging.error("the iadg server failed or refused: %s", cause)
    return answer(503, "The check is unavailable just now. Please try again shortly.")
