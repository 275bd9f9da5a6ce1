"""A sign-up backend with a selfie check. docs/signup.md walks through it.

IADG_API_KEY is the iadg server's key. IADG_URL is where this backend reaches that server, and
IADG_PUBLIC_URL where browsers do, if that differs.
"""

import base64
import html
import logging
import os
import secrets
from collections import Counter
from pathlib import Path
from typing import Annotated

import httpx
from fastapi import Body, Cookie, FastAPI, HTTPException, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse

IADG_URL = os.environ.get("IADG_URL", "http://127.0.0.1:8000")
PUBLIC_URL = os.environ.get("IADG_PUBLIC_URL", IADG_URL).rstrip("/")
MAX_ATTEMPTS = 3

iadg = httpx.Client(base_url=IADG_URL, headers={"Authorization": f"Bearer {os.environ['IADG_API_KEY']}"})
app = FastAPI(openapi_url=None)

# These stand for your database.
attempts = Counter[str]()
checks: dict[str, tuple[str, str]] = {}  # a visitor's cookie → their address and their session's id
accounts: dict[str, bytes] = {}  # an address → its selfie, for face matching
excused_from_turning: set[str] = set()  # your support staff add to it; the browser cannot


@app.get("/")
def page() -> HTMLResponse:
    text = Path(__file__).with_name("page.html").read_text("utf-8")
    return HTMLResponse(text.replace("IADG_PUBLIC_URL", html.escape(PUBLIC_URL)))


@app.post("/start")
def start(email: Annotated[str, Body(embed=True, max_length=254)], response: Response) -> dict[str, str]:
    email = email.strip().lower()
    if email in accounts or attempts[email] >= MAX_ATTEMPTS:
        raise HTTPException(403, "This address cannot sign up here. Please contact support.")
    options = {"passive": email in excused_from_turning}
    session = iadg.post("/v1/sessions", json=options).raise_for_status().json()
    attempts[email] += 1
    visitor = secrets.token_urlsafe()
    checks[visitor] = email, session["id"]
    response.set_cookie("visitor", visitor, httponly=True, samesite="strict")
    return {"token": session["token"]}


@app.post("/finish")
def finish(visitor: Annotated[str, Cookie()] = "") -> dict[str, str]:
    """The page only says when to look. The verdict comes from iadg, for the id that this backend kept."""
    if visitor not in checks:
        raise HTTPException(403, "Take the check first.")
    email, session_id = checks.pop(visitor)
    result = iadg.get(f"/v1/sessions/{session_id}").json()
    if result["verdict"] != "live":
        # The score and the reason stay here: they would help an attacker to improve.
        raise HTTPException(403, "We could not confirm that it is you. Please try again.")
    accounts.setdefault(email, base64.b64decode(result["best_frame"]))
    return {"detail": f"Welcome, {email}. Your account is ready."}


@app.exception_handler(httpx.HTTPError)
def unavailable(request: Request, error: Exception) -> JSONResponse:
    logging.error("the iadg server failed or refused: %s", error)
    return JSONResponse({"detail": "The check is unavailable. Please try again shortly."}, 503)
