import base64
import hashlib
import io
import json
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families

from iadg.errors import UsageError
from iadg.server.app import create_app
from iadg.server.schema import Prediction

FORM = {"Content-Type": "multipart/form-data; boundary=b"}
FILE_PART = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a.jpg"\r\n\r\n'
END = b"\r\n--b--\r\n"


def post(client, content, name="me.jpg", **fields):
    return client.post("/v1/predict", files={"file": (name, content)}, data=fields)


def assert_refused(response, status, cause=""):
    body = response.json()
    assert response.status_code == status
    assert cause in body.pop("reason")
    nothing = dict.fromkeys(["input", "score", "threshold", "model"])
    assert body == {"verdict": "error", "faces": [], "hints": [], **nothing}


def test_answers_the_line_that_the_command_prints(client, run_cli, tiny_model, photo, clip, tmp_path):
    for name, content in {"me.jpg": photo, "me.mp4": clip}.items():
        path = tmp_path / name
        path.write_bytes(content)
        printed = json.loads(run_cli("predict", path, "--model", tiny_model, "--json").stdout)
        answer = post(client, content, name).json()
        assert answer == printed | {"input": name}
        assert answer["verdict"] == "live"
        assert Prediction(**answer).model_dump(exclude_unset=True) == answer


def test_spoof_and_no_face_are_results(client, portrait, encode):
    dark, blank = post(client, encode(portrait * 0.4)), post(client, encode(np.zeros((99, 99, 3))))
    assert (dark.status_code, dark.json()["verdict"]) == (200, "spoof")
    assert (blank.status_code, blank.json()["verdict"], blank.json()["score"]) == (200, "no_face", None)
    assert blank.json()["reason"]


def test_face_rule(client, pair):
    assert [face["verdict"] for face in post(client, pair).json()["faces"]] == ["live", "spoof"]
    assert post(client, pair).json()["verdict"] == "spoof"
    assert post(client, pair, face=" Largest").json()["verdict"] == "live"
    assert_refused(post(client, pair, face="biggest"), 422, "`all` or `largest`")


def test_unknown_and_repeated_fields_are_refused(client, photo):
    assert_refused(post(client, photo, threshold="0.99"), 422, "unknown field 'threshold'")
    assert_refused(post(client, photo, Face="largest"), 422, "unknown field 'Face'")
    assert_refused(post(client, photo, face=["largest", "all"]), 422, "`face` is given more than once")
    assert_refused(post(client, photo, file="text"), 422, "`file` is given more than once")
    assert_refused(post(client, photo, preview="yes"), 422, "`false` or `true`")
    for query in ("threshold=0.99", "threshold"):
        assert_refused(client.post(f"/v1/predict?{query}", files={"file": photo}), 422, "'threshold'")
    assert len(post(client, photo, **{"x" * 900: "1"}).json()["reason"]) < 200


def test_the_preview_shows_the_page_that_decided(client, portrait, encode, clip):
    dark = Image.fromarray((portrait[:400] * 0.4).astype(np.uint8))
    pages = encode(portrait, "TIFF", save_all=True, append_images=[dark])
    answer = Prediction(**post(client, pages, preview="true").json())
    assert (answer.verdict, answer.preview.width, answer.preview.height) == ("spoof", 512, 400)
    shown = np.asarray(Image.open(io.BytesIO(base64.b64decode(answer.preview.jpeg))), int)
    assert np.abs(shown - dark).mean() < 3
    assert "preview" not in post(client, clip, preview="true").json()


def test_large_pictures_wait_for_each_other_and_hold_up_no_others(
    start, model, photo, encode, monkeypatch, until
):
    monkeypatch.setattr("iadg.server.uploads.routes._LARGE_PIXELS", 512 * 512)
    client, large, judge = start(), encode(np.zeros((600, 600))), model.predict_or_raise
    entered, gate = [], threading.Event()

    def held_up_if_large(content, face, limits):
        if limits.pixels > 512 * 512:
            entered.append(content)
            gate.wait(30)
        return judge(content, face, limits)

    model.predict_or_raise = held_up_if_large
    with ThreadPoolExecutor() as pool:
        answers = [pool.submit(post, client, large) for _ in range(2)]
        until(lambda: entered and len(model.calls) == 2)
        verdict, at_once = post(client, photo).json()["verdict"], len(entered)
        gate.set()
    assert (verdict, at_once) == ("live", 1)
    assert [answer.result().json()["verdict"] for answer in answers] == ["no_face"] * 2


def test_a_large_upload_stays_off_the_disk(client, portrait, encode, monkeypatch):
    content = encode(np.tile(portrait, (1, 3, 1)), "BMP")
    assert len(content) > 2**21
    monkeypatch.setattr(tempfile, "TemporaryFile", None)
    assert post(client, content).json()["verdict"] == "live"


def test_a_named_path_is_not_opened(client, photo, tmp_path):
    path = tmp_path / "me.jpg"
    path.write_bytes(photo)
    assert_refused(client.post("/v1/predict", files={"file": (None, str(path))}), 422, "no file was uploaded")
    assert_refused(post(client, str(path).encode(), str(path)), 422, "not a readable")


def test_bad_requests_name_their_cause(client, photo):
    def send(body, headers=FORM):
        return client.post("/v1/predict", content=body, headers=headers)

    assert send(FILE_PART + photo + END).json()["verdict"] == "live"
    assert_refused(send(FILE_PART + photo), 422, "cut short")
    assert_refused(send(FILE_PART + photo + b"\r\n" + FILE_PART + photo + END), 422, "Too many files")
    assert_refused(send(FILE_PART + END), 422, "empty")
    assert_refused(send(photo, {"Content-Type": "image/jpeg"}), 422, "multipart/form-data")
    assert_refused(send(photo, {"Content-Type": "multipart/form-data"}), 422, "boundary")
    assert_refused(send(b"", {}), 422, "multipart/form-data")
    assert_refused(post(client, photo[:9000]), 422, "damaged")
    assert_refused(client.post("/v1/predict?face=largest", files={"file": photo}), 422, "not of the URL")
    assert_refused(client.get("/v1/predict"), 405)
    assert_refused(client.get("/nowhere"), 404)


PIECES = [
    FILE_PART,
    END,
    b"--b",
    b"\r\n",
    b"Content-Disposition: form-data",
    b'; name="face"',
    b"\xff\xd8\xff",
]


@settings(max_examples=80)
@given(
    st.lists(st.sampled_from(PIECES) | st.binary(max_size=12), max_size=8),
    st.sampled_from(["b", "", '"b"', "b; charset=x", "b" * 300]),
)
def test_any_mangled_form_is_refused(client, pieces, boundary):
    headers = {"Content-Type": f"multipart/form-data; boundary={boundary}"}
    assert_refused(client.post("/v1/predict", content=b"".join(pieces), headers=headers), 422)


@settings(max_examples=30)
@given(video=st.booleans(), place=st.integers(-900, 700), noise=st.binary(min_size=1, max_size=8))
def test_a_damaged_file_is_never_a_server_error(client, photo, clip, video, place, noise):
    content = clip if video else photo
    response = post(client, content[:place] + noise + content[place + len(noise) :])
    assert response.status_code in (200, 413, 422)
    assert (response.json()["verdict"] == "error") == (response.status_code != 200)


def test_size_limits(start, encode, clip):
    client = start(megabytes=1, megapixels=1, video_seconds=1)
    filling = 1_000_000 - len(FILE_PART + END)
    for extra, status in ((0, 422), (1, 413)):
        body = FILE_PART + bytes(filling + extra) + END
        assert_refused(client.post("/v1/predict", content=body, headers=FORM), status)
        assert_refused(client.post("/v1/predict", content=iter([body]), headers=FORM), status)  # chunked
    assert post(client, encode(np.zeros((1000, 1000)))).status_code == 200
    assert_refused(post(client, encode(np.zeros((1000, 1001)))), 413, "1 megapixels")
    assert_refused(post(client, clip), 413, "1 s")


def test_a_fault_is_an_error_and_its_log_quotes_nothing(start, model, photo, caplog):
    client, secret = start(queue=1), "Jane Doe"
    model.fault = RuntimeError(secret)
    assert_refused(post(client, photo, f"{secret}.jpg"), 500)
    assert "RuntimeError" in caplog.text
    assert secret not in caplog.text
    model.fault = None
    assert post(client, photo).status_code == 200


def test_a_score_that_is_no_number_is_an_error(start, model, photo):
    model.score_crops = lambda crops: np.full(len(crops), np.nan)
    assert_refused(post(start(), photo), 500, "not a number")


def test_api_key(start, model, photo):
    client = start(api_key="s3cret")
    for wrong in (b"", b"Bearer", b"Bearer s3cre", b"Bearer s3crets", b"Basic s3cret", b"Bearer \xff"):
        client.headers = {b"Authorization": wrong}
        assert_refused(post(client, photo), 401)
    assert not model.calls
    statuses = [client.get(path).status_code for path in ("/v1/info", "/metrics", "/healthz", "/", "/docs")]
    assert statuses == [401, 401, 200, 200, 200]
    client.headers = {"Authorization": "Bearer s3cret"}
    assert post(client, photo).json()["verdict"] == "live"


@pytest.mark.parametrize("key", ["", "two words", "clé"])
def test_a_key_that_no_client_could_send_is_refused(model, key):
    with pytest.raises(UsageError, match="API key"):
        create_app(model, api_key=key)


def test_info(client, tiny_model):
    info = client.get("/v1/info").json()
    assert info["model"] == hashlib.sha256(tiny_model.read_bytes()).hexdigest()
    assert (info["terms"], info["threshold"], info["limits"]["queue"]) == ("For tests only.", 0.5, 32)


def test_metrics_count_with_labels_that_clients_cannot_choose(start, photo):
    client = start()
    for number in range(3):
        post(client, photo)
        client.get(f"/made-up-{number}")
        client.request("X" * (number + 1), f"/healthz?{number}")
    post(client, b"junk")
    families = {family.name: family for family in text_string_to_metric_families(client.get("/metrics").text)}

    def totals(name):
        return {tuple(sample.labels.values()): sample.value for sample in families[name].samples}

    assert totals("iadg_verdicts") == {("live",): 3, ("spoof",): 0, ("no_face",): 0}
    assert totals("iadg_requests") == {
        ("/healthz", "200"): 1,
        ("/healthz", "405"): 3,
        ("/v1/predict", "200"): 3,
        ("/v1/predict", "422"): 1,
        ("other", "404"): 3,
    }


@pytest.mark.parametrize("path", ["/", "/docs", "/static/page.js", "/healthz", "/nowhere"])
def test_every_response_has_a_strict_policy(client, path):
    headers = client.get(path).headers
    sources = {word for rule in headers["Content-Security-Policy"].split(";") for word in rule.split()[1:]}
    assert "default-src 'none'" in headers["Content-Security-Policy"]
    assert sources == {"'none'", "'self'"}
    assert headers["Cache-Control"] == "no-store"
