"""The web component on another origin, and the sign-up example, in Chromium."""

import runpy

import made_heads
import pytest
from fastapi import FastAPI
from fastapi.responses import HTMLResponse
from pages import ROOT
from playwright.sync_api import expect

from iadg.server.running import listen

PHONE = {"viewport": {"width": 320, "height": 568}, "is_mobile": True}
WATCH = """() => {
  window.check = document.querySelector("iadg-check");
  window.events = [];
  for (const name of ["start", "done", "error"])
    addEventListener(`iadg-${name}`, ({ detail }) => events.push(detail.code ?? name));
  const open = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
  navigator.mediaDevices.getUserMedia = async (wanted) => {
    if (window.fault) throw new DOMException("", fault);
    return (window.camera = await open(wanted));
  };
  window.WebSocket = class extends WebSocket { itself = (window.socket = this) };
}"""


@pytest.fixture
def listener():
    return listen("127.0.0.1", 0)


@pytest.fixture
def backend(start, listener):
    client = start(api_key="s3cret", origins=[f"http://127.0.0.1:{listener.getsockname()[1]}"])
    client.headers = {"Authorization": "Bearer s3cret"}
    return client


@pytest.fixture
def signup(backend, host, listener, visit, monkeypatch):
    monkeypatch.setenv("IADG_URL", str(backend.base_url))
    monkeypatch.setenv("IADG_API_KEY", "s3cret")
    monkeypatch.setenv("no_proxy", "*")
    example = runpy.run_path(str(ROOT / "examples/signup/backend.py"))
    site = host(example["app"], listener)
    page = visit(site, embeds=backend, **PHONE)
    page.get_by_label("Email address").fill("jane@example.com")
    with example["iadg"]:
        yield example, site, page


def test_problems_by_keyboard_on_a_phone_under_a_strict_policy(backend, host, listener, visit, until):
    session, server, app = backend.post("/v1/sessions").json(), backend.base_url, FastAPI()
    policy = (
        f"default-src 'none'; script-src {server}; connect-src ws://127.0.0.1:{server.port}; "
        "require-trusted-types-for 'script'"
    )
    markup = f"""<meta name="viewport" content="width=device-width">
        <script type="module" src="{server}/static/iadg-check.js"></script>
        <iadg-check token="{session["token"]}"></iadg-check>"""
    app.get("/")(lambda: HTMLResponse(markup, headers={"Content-Security-Policy": policy}))
    page = visit(host(app, listener), embeds=backend, permissions=[], **PHONE)
    words, button = page.get_by_role("status"), page.get_by_role("button")
    page.evaluate(WATCH)

    def state(of=session):
        return backend.get(f"/v1/sessions/{of['id']}").json()

    page.evaluate("check.texts = { intro: '<img src=x>' + 'Überprüfung'.repeat(5) }")
    expect(words).to_contain_text("<img src=x>Überprüfung")
    expect(button).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.documentElement.scrollWidth") == 320

    page.keyboard.press("Tab")
    for cause, advice in [
        ("0", "Allow it in the browser's site settings"),
        ("window.fault = 'NotFoundError'", "No camera was found"),
        ("window.fault = 'NotReadableError'", "Close other programs"),
        (
            "Object.defineProperty(window, 'isSecureContext', { value: false, configurable: true }); 0",
            "HTTPS",
        ),
    ]:
        page.evaluate(cause)
        page.keyboard.press("Enter")
        expect(words).to_contain_text(advice)
    assert state()["status"] == "waiting"

    page.evaluate("window.fault = null; Object.defineProperty(window, 'isSecureContext', { value: true }); 0")
    page.context.grant_permissions(["camera"])
    page.keyboard.press("Enter")
    expect(words).to_contain_text("Turn your head to your")
    expect(page.get_by_role("progressbar", name="Progress")).to_be_visible()
    expect(page.get_by_label("Your camera")).to_have_css("transform", "matrix(-1, 0, 0, 1, 0, 0)")
    page.evaluate("socket.close()")
    expect(words).to_contain_text("The connection was lost. Check your network. Reload the page")
    expect(words).to_be_focused()
    assert not page.evaluate("camera.active")
    assert state()["verdict"] != "live"

    second = backend.post("/v1/sessions").json()
    page.evaluate("(token) => { check.token = token }", second["token"])
    page.get_by_role("button", name="Try again").click()
    expect(words).to_contain_text("Turn your head to your")
    page.evaluate("check.remove()")
    assert not page.evaluate("camera.active")
    until(lambda: state(second).get("code") == "disconnected")
    camera_problems = ["camera_denied", "camera_missing", "camera_failed", "insecure_page"]
    assert page.evaluate("events") == [*camera_problems, "start", "connection_lost", "start"]


def test_the_signup_example(signup):
    example, site, page = signup
    assert site.post("/finish").status_code == 403
    for _ in range(3):  # a page that says it has finished gets nowhere
        assert list(site.post("/start", json={"email": "mallory@example.com"}).json()) == ["token"]
        assert site.post("/finish").status_code == 403
    assert site.post("/start", json={"email": "Mallory@example.com"}).status_code == 403

    example["excused_from_turning"].add("jane@example.com")
    page.evaluate(WATCH)
    page.keyboard.press("Enter")
    expect(page.locator("#outcome")).to_contain_text("Welcome, jane@example.com")
    assert page.evaluate("[events, camera.active]") == [["start", "done"], False]
    assert {name: selfie[:2] for name, selfie in example["accounts"].items()} == {
        "jane@example.com": b"\xff\xd8"
    }


@pytest.mark.manual
def test_the_signup_example_with_head_turns(signup, camera_file, encode, monkeypatch):
    prompts, (_, _, page) = ("turn_right", "turn_left"), signup
    resting = camera_file.read_bytes()
    frames = made_heads.turning(prompts, rate=30, rest=2.5, each=4)
    camera_file.write_bytes(b"".join(encode(frame, "JPEG", quality=95) for frame, _ in frames))
    monkeypatch.setattr("iadg.inference.check.check.draw_prompts", lambda: prompts)
    page.evaluate(
        "window.asked = new Set(); addEventListener('iadg-step', (e) => asked.add(e.detail.prompt))"
    )
    page.keyboard.press("Enter")
    try:
        expect(page.locator("#outcome")).to_contain_text("Welcome")
    finally:
        camera_file.write_bytes(resting)
    assert page.evaluate("[...asked]") == [None, *prompts]
