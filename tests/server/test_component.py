"""The web component on another origin, and the sign-up example, in Chromium."""

import base64
import io
import re
import runpy
from collections import Counter

import httpx
import made_heads
import pytest
from fastapi import FastAPI
from fastapi.responses import HTMLResponse
from pages import ROOT
from PIL import Image
from playwright.sync_api import expect
from scripted_checks import answer, ending_on, exchange, with_brief_checks

from iadg.faces import find_faces
from iadg.faces.hints import HINTS
from iadg.server.running import listen
from iadg.server.sockets.connection import Connection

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
def example(backend, host, listener, monkeypatch):
    monkeypatch.setenv("IADG_URL", str(backend.base_url))
    monkeypatch.setenv("IADG_API_KEY", "s3cret")
    monkeypatch.setenv("no_proxy", "*")
    names = runpy.run_path(str(ROOT / "examples/signup/backend.py"))
    with names["iadg"]:
        yield names, host(names["app"], listener)
    names["open_sessions"].clear()  # its timers must not ask a server that is gone


@pytest.fixture
def signup(example, backend, visit):
    names, site = example
    page = visit(site, embeds=backend, **PHONE)
    page.get_by_label("Email address").fill("jane@example.com")
    return names, site, page


def test_problems_by_keyboard_on_a_phone_under_a_strict_policy(backend, host, listener, visit, until):
    session = backend.post("/v1/sessions", json={"light": False}).json()
    server, app = backend.base_url, FastAPI()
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

    second = backend.post("/v1/sessions", json={"light": False}).json()
    page.evaluate("(token) => { check.token = token }", second["token"])
    page.get_by_role("button", name="Try again").click()
    expect(words).to_contain_text("Turn your head to your")
    page.evaluate("check.remove()")
    assert not page.evaluate("camera.active")
    until(lambda: state(second).get("code") == "disconnected")
    camera_problems = ["camera_denied", "camera_missing", "camera_failed", "insecure_page"]
    assert page.evaluate("events") == [*camera_problems, "start", "connection_lost", "start"]


@pytest.fixture
def embed(start, model, host, visit):
    """A bare page on another origin, whose check never ends by itself."""

    def open_page(script=None, context=PHONE, **limits):
        with_brief_checks(model, last_frame=10**6)
        listener, app = listen("127.0.0.1", 0), FastAPI()
        client = start(api_key="k", origins=[f"http://127.0.0.1:{listener.getsockname()[1]}"], **limits)
        client.headers = {"Authorization": "Bearer k"}
        markup = f"""<meta name="viewport" content="width=device-width"><script>{script or ""}</script>
            <script type="module" src="{client.base_url}/static/iadg-check.js"></script>
            <div style="height: 200px"></div><iadg-check></iadg-check>"""
        app.get("/")(lambda: HTMLResponse(markup))
        page = visit(host(app, listener), embeds=client, **context)
        page.evaluate(WATCH)
        return client, page

    return open_page


def begin_check(client, page, expected="Turn your head"):
    session = client.post("/v1/sessions", json={"light": False}).json()
    page.evaluate("(token) => { check.token = token; check.start() }", session["token"])
    expect(page.get_by_role("status")).to_contain_text(expected)
    return session


@pytest.mark.manual
def test_the_true_cause_is_named(embed):
    client, page = embed()
    words = page.get_by_role("status")
    hide = "(value) => Object.defineProperty(document, 'hidden', { value, configurable: true }) && 0"

    begin_check(client, page)
    page.evaluate(hide, True)
    expect(words).to_contain_text("This page was out of view")
    page.evaluate(hide, False)

    begin_check(client, page)
    video = page.get_by_label("Your camera")
    video.evaluate("(video) => video.pause()")
    expect(video).to_have_js_property("paused", False)
    video.evaluate("(video) => { video.play = async () => {}; video.pause() }")
    expect(words).to_contain_text("video was paused")
    video.evaluate("(video) => delete video.play")

    # As behind a proxy that passes no WebSockets, the handshake is refused while the script is served.
    page.evaluate(
        "window.Real = WebSocket; WebSocket = class extends Real { constructor(url) { super(url + 'x') } }; 0"
    )
    unused = begin_check(client, page, "A proxy or firewall blocks")
    assert client.get(f"/v1/sessions/{unused['id']}").json()["status"] == "waiting"
    page.evaluate("WebSocket = Real; 0")

    begin_check(client, page)
    token = client.post("/v1/sessions").json()["token"]
    client.server._drain_seconds = 0
    client.stop()
    expect(words).to_contain_text("stopped on our side")
    page.evaluate("(token) => { check.token = token; check.start() }", token)
    expect(words).to_contain_text("The service is not answering")
    causes = ["page_hidden", "camera_paused", "socket_blocked", "server_stopped", "server_unreachable"]
    assert [event for event in page.evaluate("events") if event != "start"] == causes


def test_a_visitor_waits_for_a_busy_server_with_the_same_token(embed, begin):
    client, page = embed(checks=1, stall_seconds=60)
    _, other = begin(client)
    session = begin_check(client, page, "Waiting for your turn")
    other.close()
    expect(page.get_by_role("status")).to_contain_text("Turn your head")
    assert client.get(f"/v1/sessions/{session['id']}").json()["status"] == "running"
    assert page.evaluate("events") == ["start"]


def test_every_hint_has_words_and_stays_on_a_small_screen(embed, model):
    client, page = embed()
    texts = page.evaluate("check.texts")
    assert set(HINTS) <= set(texts)
    model.hints = ("from_a_newer_server", longest := max(HINTS, key=lambda hint: len(texts[hint])))
    for width, height in ((320, 568), (320, 454), (568, 270)):
        page.set_viewport_size({"width": width, "height": height})
        begin_check(client, page, texts[longest])
        expect(page.get_by_role("timer")).to_have_text(re.compile(r"^\d\d s left$"))
        for part in (".stage", ".timer", ".prompt", ".note", "button"):
            expect(page.locator(part)).to_be_in_viewport(ratio=0.99)
        assert page.evaluate("document.documentElement.scrollWidth") == width
        page.evaluate("check.cancel()")


def test_the_choice_of_camera(embed, model):
    client, page = embed("""
        const open = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
        window.asked = [];
        navigator.mediaDevices.enumerateDevices = async () =>
          ["front", "<b>usb"].map((name) => ({ kind: "videoinput", deviceId: name, label: name }));
        navigator.mediaDevices.getUserMedia = ({ video }) =>
          (asked.push(video.deviceId?.exact), open({ video: true }));
    """)
    model.progress = 0
    choice = page.get_by_label("Camera", exact=True)
    choice.select_option(label="<b>usb")
    begin_check(client, page)
    page.evaluate("window.first = camera; 0")
    choice.select_option(label="front")
    page.wait_for_function("camera !== first && camera.active")
    model.progress = 0.25
    expect(choice).to_be_hidden()
    assert page.evaluate("[asked, first.active, events]") == [["<b>usb", "front"], False, ["start"]]


@pytest.mark.parametrize(
    "missing",
    ["HTMLVideoElement.prototype.requestVideoFrameCallback", "ShadowRoot.prototype.adoptedStyleSheets"],
)
def test_an_old_browser_is_told_so(embed, missing):
    _, page = embed(f"delete {missing}")
    expect(page.get_by_role("status")).to_contain_text("This browser is too old")
    expect(page.get_by_role("button")).to_be_hidden()
    page.evaluate("check.start()")
    assert page.evaluate("events") == ["browser_too_old"]


def test_the_signup_example_counts_only_verdicts_and_uses_each_once(
    example, model, backend, dial, frame, monkeypatch, until
):
    names, site = example
    with_brief_checks(model, last_frame=1, verdict="spoof")

    def start(email="Someone@example.com"):
        return site.post("/start", json={"email": email})

    def run_check(token):
        link = dial(backend, token=token)
        assert [answer(link)["type"], exchange(link, frame)["type"]] == ["ready", "done"]

    assert site.post("/finish").status_code == 403
    tokens = []
    for _ in range(4):  # a page that says it has finished gets nowhere, and loses no try
        tokens.append(start().json()["token"])
        assert (site.post("/finish").status_code, site.post("/finish").json()["tries_left"]) == (403, 3)
    assert ending_on(dial(backend, token=tokens[0])) == "token_invalid"
    link = dial(backend, token=tokens[-1])
    assert answer(link)["type"] == "ready"
    link.close()

    run_check(start().json()["token"])
    assert [site.post("/finish").json()["tries_left"] for _ in range(2)] == [2, 2]
    run_check(start().json()["token"])  # it is counted without /finish, at the next start
    monkeypatch.setitem(names["start"].__globals__, "POLL_SECONDS", 0.05)
    third = start("someone@example.com ").json()
    assert third["tries_left"] == 1
    run_check(third["token"])
    until(lambda: names["attempts"]["someone@example.com"] == 3)
    assert (start().status_code, names["accounts"]) == (403, {})

    model.verdict = "live"
    monkeypatch.setattr(names["iadg"], "delete", lambda _: httpx.Response(404))  # the result stays readable
    run_check(start("first@example.com").json()["token"])
    assert [site.post("/finish").status_code for _ in range(2)] == [200, 200]
    start("second@example.com")
    assert site.post("/finish").status_code == 403
    assert list(names["accounts"]) == ["first@example.com"]

    opted_out = site.post("/start", json={"email": "third@example.com", "sensitive_to_light": True})
    run_check(opted_out.json()["token"])
    assert site.post("/finish").status_code == 202
    assert [*names["accounts"], *names["awaiting_review"]] == ["first@example.com", "third@example.com"]
    assert [start("cancels@example.com").status_code for _ in range(16)] == [200] * 15 + [403]


def test_the_signup_page_gets_past_failures(signup):
    example, _, page = signup
    example["excused_from_turning"].add("jane@example.com")
    page.add_init_script("addEventListener('load', () => (sensitive.checked = true))")
    outcome = page.locator("#outcome")
    expect(page.locator("#tries")).to_contain_text("3 tries")
    page.route("**/iadg-check.js*", lambda route: route.abort())
    page.reload()
    page.get_by_label("Email address").fill("jane@example.com")
    page.keyboard.press("Enter")
    expect(outcome).to_contain_text("could not be loaded")
    page.unroute("**/iadg-check.js*")

    page.evaluate(WATCH)
    page.route("**/start", lambda route: route.fulfill(status=502, body="<h1>Bad gateway"), times=1)
    page.keyboard.press("Enter")
    expect(outcome).to_contain_text("could not reach our server")

    page.route("**/finish", lambda route: route.abort(), times=1)
    page.get_by_role("button", name="Continue").click()
    expect(page.locator("#tries")).to_have_text("Tries left: 3 of 3.")
    page.get_by_role("button", name="Get my result").click()
    expect(outcome).to_contain_text("Our staff will write to you")
    assert page.evaluate("[events, camera.active]") == [["no_token", "start", "done"], False]
    assert not example["accounts"]
    assert {name: selfie[:2] for name, selfie in example["awaiting_review"].items()} == {
        "jane@example.com": b"\xff\xd8"
    }


@pytest.mark.manual
def test_the_colours_fill_the_window_and_every_ending_gives_it_back(embed, model):
    client, page = embed()
    screen, stop = page.get_by_role("dialog"), page.get_by_role("button", name="Stop")
    page.evaluate("document.body.style = 'transform: scale(.8); overflow: hidden; filter: grayscale()'")
    hide = "(value) => Object.defineProperty(document, 'hidden', { value, configurable: true }) && 0"
    model.light = (0, 255, 255)
    for number, end in enumerate(
        [
            stop.click,
            lambda: page.keyboard.press("Escape"),
            lambda: page.evaluate("socket.close()"),
            lambda: setattr(model, "last_frame", 0),
            lambda: setattr(model, "fault", RuntimeError()),
            lambda: page.evaluate(hide, True),
            lambda: page.evaluate("check.remove()"),
        ]
    ):
        model.last_frame, model.fault = 10**6, None
        page.evaluate(hide, False)
        session = client.post("/v1/sessions", json={"light": number == 0}).json()
        page.evaluate("(token) => { check.token = token; check.start() }", session["token"])
        expect(screen).to_have_css("background-color", "rgb(0, 255, 255)")
        if number == 0:
            shot = Image.open(io.BytesIO(page.screenshot())).convert("RGB")
            assert {shot.getpixel((x, y)) for x in (0, 319) for y in (0, 567)} == {(0, 255, 255)}
            for part in (stop, screen.locator("video")):
                expect(part).to_be_in_viewport(ratio=1)
        end()
        page.wait_for_function("!check.shadowRoot.querySelector('dialog')")
    endings = [event for event in page.evaluate("events") if event != "start"]
    assert endings == ["cancelled", "cancelled", "connection_lost", "done", "server_fault", "page_hidden"]


def test_a_warning_comes_first_and_bunched_colours_flash_no_faster(embed, model):
    client, page = embed()
    model.light = (0, 255, 0)
    page.evaluate("""() => {
      window.changes = [];
      addEventListener("iadg-start", () => {
        window.warning = [performance.now(), check.shadowRoot.querySelector(".prompt").textContent];
      });
      const record = () => changes.push(performance.now());
      new MutationObserver((found) => found.some(({ target }) => target.matches("dialog")) && record())
        .observe(check.shadowRoot, { subtree: true, attributeFilter: ["style"] });
    }""")
    token = client.post("/v1/sessions").json()["token"]
    page.evaluate("(token) => { check.token = token; check.start() }", token)
    expect(page.get_by_role("dialog")).to_be_visible()
    changes = page.evaluate("""async () => {
      for (let number = 0; changes.length < 14; number++) {
        const step = { type: "step", hints: [], light: [255 * (number % 2), 255, 255], progress: 0.5 };
        socket.dispatchEvent(new MessageEvent("message", { data: JSON.stringify(step) }));
        await new Promise((resolve) => setTimeout(resolve, 10));
      }
      return changes;
    }""")
    warned_at, warning = page.evaluate("warning")
    assert "will flash" in warning
    assert changes[0] - warned_at > 2900
    assert min(later - first for first, later in zip(changes, changes[6:], strict=False)) > 1000

    model.light, model.hints = None, ("blurred", "light_not_seen")
    page.wait_for_function("!check.shadowRoot.querySelector('dialog')")
    model.last_frame = 0
    expect(page.get_by_role("status")).to_contain_text("finishedMake your screen brighter")


@pytest.fixture
def frame_clock(monkeypatch):
    """Each message moves the server's clock by 0.1 s, so that a slow machine plays in slow motion."""
    receive, counts = Connection.receive, Counter()

    async def counted(connection):
        message = await receive(connection)
        counts[connection] += 1
        return message

    monkeypatch.setattr(Connection, "receive", counted)
    monkeypatch.setattr(Connection, "seconds", property(lambda connection: counts[connection] / 10))


def film_the_screen(page):
    """Makes the camera a canvas. Its head obeys the prompts, and is lit by what the window really shows."""
    face = find_faces(made_heads.head())[0]
    files = {yaw: io.BytesIO() for yaw in range(-45, 46, 5)}
    for yaw, file in files.items():
        Image.fromarray(made_heads.head(yaw)).save(file, "JPEG", quality=95)
    poses = {yaw: base64.b64encode(file.getvalue()).decode() for yaw, file in files.items()}
    page.evaluate((ROOT / "tests/support/relit_camera.js").read_text(), [poses, face.centre, face.side])


@pytest.mark.manual
def test_the_signup_example_with_turns_and_light(signup, frame_clock):
    example, _, page = signup
    film_the_screen(page)
    page.keyboard.press("Enter")
    expect(page.locator("#outcome")).to_contain_text("Welcome", timeout=200_000)
    assert example["accounts"]["jane@example.com"][:2] == b"\xff\xd8"


@pytest.mark.manual
def test_a_video_file_as_the_camera_opens_no_account(signup, frame_clock):
    example, _, page = signup
    example["excused_from_turning"].add("jane@example.com")
    page.keyboard.press("Enter")
    expect(page.locator("#outcome")).to_contain_text("Make your screen brighter", timeout=200_000)
    assert not example["accounts"]


@pytest.mark.manual
def test_our_page_shows_the_measured_response(visit, client, frame_clock):
    film_the_screen(page := visit(client))
    page.get_by_label("No head turns").check()
    page.get_by_role("button", name="Guided check").click()
    expect(page.locator("#verdict")).to_have_text("Live", timeout=200_000)
    assert 3 < float(page.locator("#light dd").nth(1).inner_text().rstrip("%")) < 8  # the camera's is 6
