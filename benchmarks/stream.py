"""A stream on one core: 720p at 30 frames a second, every frame handed in.

The scenes are made from scikit-image's public-domain portrait, with sensor noise. Decoding is left out.
The portraits are pasted in, so the threshold is lowered until they are live, which costs the most.
`second stage` sends every face through both stages of the model, as happens when the first is unsure.
"""

import argparse
import os
import time
from dataclasses import replace

import numpy as np
from PIL import Image
from skimage import data

RATE, WIDTH, HEIGHT = 30, 1280, 720
# Each person's place, and how many pixels they sway to either side every 2.5 s.
SCENES = {
    "nobody": [],
    "one standing": [(400, 4)],
    "one moving": [(400, 150)],
    "three standing": [(10, 4), (430, 4), (850, 4)],
}


def scene_frames(people):
    """Five seconds, which repeat without a jump. A shorter loop would be frozen."""
    person = np.asarray(Image.fromarray(data.astronaut()[:, 75:375]).resize((420, HEIGHT)))
    wall = np.linspace(90, 160, WIDTH).astype(np.uint8)[None, :, None].repeat(HEIGHT, 0).repeat(3, 2)
    noise = np.random.default_rng(0).integers(0, 5, (HEIGHT + 5 * RATE, WIDTH, 3), np.uint8)
    for number in range(5 * RATE):
        frame = wall.copy()
        for place, sway in people:
            left = place + round(sway * np.sin(2 * np.pi * number / (2.5 * RATE)))
            frame[:, left : left + person.shape[1]] = person
        yield np.minimum(frame, 250) + noise[number : number + HEIGHT]


def measure(model, frames, seconds):
    stream, spent = model.stream(), []
    model.predict(frames[0])
    for number in range(round(seconds * RATE)):
        started = time.process_time()
        people = stream.update(frames[number % len(frames)], number / RATE)
        spent.append(time.process_time() - started)
    verdicts = " ".join(person.verdict for person in people)
    return f"{1 / np.mean(spent):8.0f}  {np.mean(spent) * RATE:9.0%}  {max(spent) * 1e3:7.0f} ms  {verdicts}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="open")
    parser.add_argument("--seconds", type=float, default=20, help="of each scene")
    arguments = parser.parse_args()
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    import iadg

    models = {"": iadg.load(arguments.model, threshold=0.01)}
    if models[""].info.unsure:
        models[", second stage"] = unsure = iadg.load(arguments.model, threshold=0.01)
        unsure.info = replace(unsure.info, unsure=(0.0, 1.0))
    print(f"{'scene':30}{'frames/s':>8}  {'of a core':>9}  {'slowest':>10}  verdicts")
    for name, people in SCENES.items():
        frames = list(scene_frames(people))
        for note, model in models.items():
            if people or not note:
                print(f"{name + note:30}{measure(model, frames, arguments.seconds)}", flush=True)


if __name__ == "__main__":
    main()
