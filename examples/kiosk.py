"""A door kiosk: its own camera loop, which opens the door once for each live person.

    python examples/kiosk.py 0 --model kiosk.onnx

It needs OpenCV for the camera (pip install opencv-python-headless). See docs/kiosk.md.
"""

import argparse
import math
import sys
import time

import cv2

import iadg

ADVICE = {
    "several_faces": "One at a time, please",
    "too_far": "Come closer",
    "too_close": "Step back",
    "cut_off": "Move to the middle",
    "turned_away": "Look at the camera",
    "too_dark": "It is too dark",
    "too_bright": "It is too bright",
    "blurred": "Hold still",
    "frozen": "The camera is not working",
}


def open_door(person, frame):
    """Yours to replace. `live` does not say who it is, so first match the face at `person.box`."""
    print(f"door opened for person {person.id}", flush=True)


def show(message):
    """Yours to replace."""
    print(message, flush=True)


def frames(source):
    """Each frame in BGR, with its time. A video file has times of its own."""
    is_camera = source.isdecimal()
    capture = cv2.VideoCapture(int(source) if is_camera else source)
    if not capture.isOpened():
        sys.exit(f"cannot open {source}")
    try:
        while (frame := capture.read()[1]) is not None:
            yield frame, time.monotonic() if is_camera else capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
    finally:
        capture.release()
    if is_camera:
        sys.exit("the camera stopped")


def message_for(people, hints):
    if len(people) == 1 and people[0].verdict == "live":
        return "Welcome"
    if advice := [text for hint, text in ADVICE.items() if hint in hints]:
        return advice[0]
    if any(person.verdict == "spoof" for person in people):
        return "Please use your badge"
    return "One moment" if people else "Look at the camera"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("source", help="a camera's number, or a video file to try it on")
    parser.add_argument("--model", default="open", help="your calibrated model")
    arguments = parser.parse_args()

    try:
        stream = iadg.load(arguments.model).stream()
    except iadg.IadgError as error:
        sys.exit(str(error))
    admitted = shown = None
    seen_at = -math.inf
    for frame, seconds in frames(arguments.source):
        people = stream.update(frame, seconds, channels="bgr")
        if stream.error:
            sys.exit(stream.error)
        # Alone, because whoever holds up a photo is live too.
        if len(people) == 1 and people[0].verdict == "live" and people[0].id != admitted:
            admitted = people[0].id
            open_door(people[0], frame)
        seen_at = seconds if people else seen_at
        is_briefly_lost = not people and seconds - seen_at < 0.5  # as in a quick movement
        if not is_briefly_lost and (message := message_for(people, stream.hints)) != shown:
            show(shown := message)


if __name__ == "__main__":
    main()
