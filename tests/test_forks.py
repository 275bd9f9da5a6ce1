import os
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

FORKING = """
import os, signal, sys, threading, time
import iadg

path, photo, video = sys.argv[1:]
model = iadg.load(path)
local = threading.local()

def fork(work):
    if child := os.fork():
        assert os.waitpid(child, 0)[1] == 0, work.__name__
    else:
        signal.alarm(20)  # ends a child that hangs
        work()
        sys.exit()

def nothing():
    pass

def predict():
    assert model.predict(photo).score == score

def load_another():
    assert iadg.load(path).predict(photo).score == score

def fork_again():
    predict()
    fork(predict)

def keep_predicting():
    local.model = iadg.load(path)
    while True:
        assert local.model.predict(photo).score == model.predict(photo).score
        turns.release()

def decode():
    assert model.predict(photo).score and model.predict(video).verdict != "error"

def stall_the_decoders_import(event, arguments):
    if event == "import" and arguments[0].startswith("av.") and not importing.is_set():
        importing.set()
        time.sleep(0.2)

fork(nothing)
importing = threading.Event()
sys.addaudithook(stall_the_decoders_import)
threading.Thread(target=decode).start()
assert importing.wait(30)
fork(decode)
score = iadg.load(path).predict(photo).score  # this model is freed at once, but its threads might not be
assert score
fork(load_another)
turns = threading.Semaphore(0)
threading.Thread(target=keep_predicting, daemon=True).start()
for work in (predict, predict, predict, fork_again):
    turns = threading.Semaphore(0)
    assert turns.acquire(timeout=30)
    fork(work)
os._exit(0)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
def test_a_forked_child_predicts_and_exits_whatever_its_parent_was_doing(tmp_path, portrait, tiny_model):
    Image.fromarray(portrait).save(photo := tmp_path / "photo.jpg")
    video = Path(__file__).with_name("media") / "numbered_xvid.avi"
    subprocess.run([sys.executable, "-c", FORKING, tiny_model, photo, video], check=True, timeout=120)
