"""The server's own pages, in Chromium."""

import io
import json
import re

import made_heads
import numpy as np
import pytest
from PIL import ExifTags, Image
from playwright.sync_api import expect
from scripted_checks import answer, exchange, with_brief_checks

from iadg.server.errors import REASONS


def choose(page, content, name="me.jpg"):
    page.set_input_files("#file", {"name": name, "mimeType": "image/jpeg", "buffer": content})


def expect_verdict(page, verdict):
    expect(page.locator("#verdict")).to_have_text(verdict)


def expect_nothing_live(page, verdict):
    expect_verdict(page, verdict)
    assert page.locator("[data-verdict=live], .box").count() == 0
    assert page.inner_text("#score") == "\N{EN DASH}"


def drawn_box(page, picture_width):
    """The box on screen, in the picture's pixels."""
    frame, box = page.evaluate(
        "['#frame', '.box'].map((part) => document.querySelector(part).getBoundingClientRect().toJSON())"
    )
    edges = [box["x"] - frame["x"], box["y"] - frame["y"], box["width"], box["height"]]
    return np.array(edges) * picture_width / frame["width"]


def test_a_rotated_photo_by_keyboard(visit, client, model, portrait, encode):
    exif, file = Image.Exif(), io.BytesIO()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(portrait[:400])).save(file, "JPEG", exif=exif)
    name, expected = "<img src=x><b>me.jpg", model.predict(file.getvalue())

    page = visit(client)
    with page.expect_file_chooser() as chooser:
        page.wait_for_selector("#terms:has-text('For tests only.')")
        for key in ("Tab", "Tab", "Enter"):
            page.keyboard.press(key)
    chooser.value.set_files({"name": name, "mimeType": "image/jpeg", "buffer": file.getvalue()})
    expect_verdict(page, "Live")
    assert page.inner_text("#score") == f"{expected.score:.3f}"
    assert page.inner_text("#threshold") == "0.500"
    assert page.inner_text("#source") == name
    assert drawn_box(page, 512) == pytest.approx(expected.faces[0].box, abs=1)

    assert page.locator("#advice li").count() == 0

    choose(page, encode(portrait * 0.1))
    expect(page.locator("#advice")).to_contain_text("Find more light.")
    choose(page, b"not a picture")
    expect_nothing_live(page, "Not checked")
    assert page.locator("#advice li").count() == 0
    assert "not a readable" in page.inner_text("#reason").lower()


def test_the_box_is_on_the_face_in_every_format(visit, client, model, portrait, encode):
    exif, upright = Image.Exif(), portrait[:300]
    exif[ExifTags.Base.Orientation] = 6
    turned = [encode(np.rot90(upright), kind, exif=exif) for kind in ("WEBP", "TIFF")]
    page, box = visit(client), model.predict(upright).faces[0].box
    for number, content in enumerate([*turned, encode(upright, "PPM")]):
        choose(page, content, str(number))
        expect(page.locator("#source")).to_have_text(str(number))
        expect_verdict(page, "Live")
        assert drawn_box(page, 512) == pytest.approx(box, abs=5)
        colour = page.evaluate("[...still.getContext('2d').getImageData(225, 95, 1, 1).data]")
        assert colour[:3] == pytest.approx(upright[95, 225], abs=20)


def test_what_a_proxy_does_is_reported(visit, client, photo):
    page = visit(client)
    for status, body, words in [
        (413, "<h1>Too large</h1>", "too large (HTTP 413)"),
        (502, '{"message": "no upstream"}', "HTTP 502"),
        (401, "null", "refused the request (HTTP 401)"),
        (200, "<h1>Sign in</h1>", "other than the server"),
    ]:
        page.route(
            "**/v1/predict", lambda route, _, s=status, b=body: route.fulfill(status=s, body=b), times=1
        )
        choose(page, photo)
        expect(page.locator("#reason")).to_contain_text(words)
        expect_nothing_live(page, "Not checked")

    page.clock.install()
    page.route("**/v1/predict", lambda route: None)
    with page.expect_request("**/v1/predict"):
        choose(page, photo)
    page.clock.fast_forward(20_000)
    expect_verdict(page, "Checking…")
    page.clock.fast_forward(31_000)
    expect_nothing_live(page, "Not checked")
    assert "within 30 s" in page.inner_text("#reason")


def test_dropping_two_faces_on_a_phone(visit, client, pair):
    page = visit(client, viewport={"width": 320, "height": 568}, is_mobile=True)
    page.evaluate(
        """(hex) => {
            const dataTransfer = new DataTransfer();
            const bytes = Uint8Array.from(hex.match(/../g), (pair) => parseInt(pair, 16));
            dataTransfer.items.add(new File([bytes], "a-very-long-name".repeat(20)));
            dispatchEvent(new DragEvent("drop", { dataTransfer }));
        }""",
        pair.hex(),
    )
    expect_verdict(page, "Spoof")
    for part in ("#verdict", "#reason", "#frame"):
        expect(page.locator(part)).to_be_in_viewport(ratio=0.99)
    expect(page.locator("#faces strong")).to_contain_text(["Live", "Spoof"])
    assert page.evaluate("document.documentElement.scrollWidth") == 320
    page.check("#largest")
    expect_verdict(page, "Live")
    assert page.locator(".box").count() == 1


def test_a_late_answer_does_not_replace_a_newer_one(visit, client, photo):
    page, held = visit(client), []
    page.route("**/v1/predict", lambda route: held.append(route), times=1)
    with page.expect_request("**/v1/predict"):
        choose(page, photo)
    with page.expect_event("requestfailed"):
        choose(page, b"not a picture")
    expect_nothing_live(page, "Not checked")


def test_the_camera_never_leaves_a_stale_verdict(visit, start, model):
    page = visit(start(api_key="s3cret"))
    page.evaluate("window.WebSocket = class extends WebSocket { itself = (window.socket = this) }; 0")
    page.get_by_role("button", name="Use the camera").press("Space")
    expect(page.locator("#reason")).to_contain_text("Enter the API key")
    page.get_by_label("API key").fill("s3cret")
    page.get_by_role("button", name="Use key").click()
    expect_verdict(page, "Ready")
    page.get_by_role("button", name="Use the camera").click()
    expect_verdict(page, "Live")
    x, y, width, height = model.predict(made_heads.head()).faces[0].box
    assert drawn_box(page, 480) == pytest.approx([480 - x - width, y, width, height], abs=10)  # a mirror

    page.evaluate("socket.close()")
    expect_nothing_live(page, "Not checked")
    expect_verdict(page, "Live")

    page.evaluate("camera.pause()")
    expect(page.locator("#reason")).to_contain_text("Waiting for the camera")
    expect_nothing_live(page, "Checking…")

    track = page.evaluate_handle("camera.srcObject.getTracks()[0]")
    track.evaluate("(track) => track.dispatchEvent(new Event('ended'))")
    expect_nothing_live(page, "Not checked")
    assert "disconnected" in page.inner_text("#reason")
    assert track.evaluate("(track) => track.readyState") == "ended"


@pytest.mark.manual
def test_the_guided_check_shows_its_result_and_best_frame(visit, client):
    page = visit(client)
    page.get_by_label("No head turns").check()
    page.get_by_label("No flashing colours").check()
    page.get_by_role("button", name="Guided check").click()
    expect_verdict(page, "Live")
    expect(page.locator("#source")).to_have_text("The best frame")
    shown = page.evaluate("[...still.getContext('2d').getImageData(0, 300, 480, 1).data]")
    row, sent = np.reshape(shown, (480, 4))[:, :3], made_heads.head()[300]
    assert np.abs(row - sent).mean() < np.abs(row - sent[::-1]).mean() / 2  # not mirrored


def test_a_refused_camera_says_so(visit, client):
    page = visit(client, permissions=[])
    page.get_by_role("button", name="Use the camera").click()
    expect_nothing_live(page, "Not checked")
    assert "refused" in page.inner_text("#reason")


def test_entering_the_key(visit, start, photo):
    page = visit(start(api_key="s3cret"))
    choose(page, photo)
    expect_nothing_live(page, "Not checked")
    field = page.get_by_label("API key")
    field.fill("wrong ✗")
    field.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("not accepted")
    field.fill(" s3cret ")
    expect(page.locator("#key-problem")).to_be_empty()
    page.route("**/v1/info", lambda route: route.abort(), times=1)
    field.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("The connection failed")
    field.press("Enter")
    expect_verdict(page, "Live")
    expect(field).to_be_hidden()


def test_the_reference_shows_every_route(visit, client):
    page = visit(client, "/docs")
    routes = ["POST /v1/sessions", "DELETE /v1/sessions", "POST /v1/predict", "GET /metrics", "GET /readyz"]
    expect(page.locator("h2")).to_contain_text([*routes, "Failure", "Prediction"])
    described = page.locator('[id="POST /v1/predict"]').inner_text()
    assert all(word in described for word in ("file", "all | largest", "413", "50 MB", "503"))


def test_the_reference_teaches_the_messages_that_the_socket_sends(visit, start, model, dial, frame):
    with_brief_checks(model)
    page = visit(client := start(), "/docs")
    expect(page.locator("#errors td:first-child")).to_have_text(list(REASONS))
    assert f'src="{client.base_url}/static/iadg-check.js"' in page.inner_text("#embedding")
    link = dial(client, token=client.post("/v1/sessions").json()["token"])
    sent = [answer(link), exchange(link, frame), exchange(link, frame), exchange(link, frame)]
    taught = [json.loads(line) for line in re.findall(r"server +(.+)", page.inner_text("#sockets pre"))]
    assert {message["type"]: set(message) for message in taught} == {each["type"]: set(each) for each in sent}
