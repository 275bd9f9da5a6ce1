"""The whole path on simulated data: one public-domain portrait, four cameras and two attacks."""

import io
import logging
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from skimage.data import astronaut

from iadg.evaluation import evaluate
from iadg.faces import Box, Patch, find_faces
from iadg.faces.detect import search
from iadg.files import StrPath, naming_errors, output_folder
from iadg.metrics import Summary
from iadg.simulation import ATTACKS, effects, held_up
from iadg.spreadsheets import write_table
from iadg.training import train
from iadg.training.runs.folder import CHECKPOINT

log = logging.getLogger(__name__)

NOTE = (
    "The data is simulated from one portrait (NASA, public domain). "
    "These figures show that the tools work, and say nothing about real cameras."
)
_FRAME_SIZE = 256
# The detector's confidence at which a face survives any of the cameras below.
_SURE = 0.85


@dataclass(frozen=True)
class Camera:
    white_balance: tuple[float, float, float]
    gamma: float
    blur: float
    noise: float
    quality: int

    def capture(self, scene: np.ndarray, path: Path, rng: np.random.Generator) -> None:
        pixels = effects.expose(effects.blur(scene, self.blur), np.array(self.white_balance), self.gamma)
        path.parent.mkdir(parents=True, exist_ok=True)
        # Pillow does not notice a short write to a file, which is how a disk fills up.
        encoded = io.BytesIO()
        Image.fromarray(effects.add_noise(pixels, self.noise, rng)).save(
            encoded, "JPEG", quality=self.quality
        )
        with naming_errors(path):
            path.write_bytes(encoded.getvalue())


CAMERAS = {
    "webcam": Camera((0.9, 0.95, 1.05), 1.1, 0.8, 3, 70),
    "phone": Camera((1.05, 1.0, 0.95), 0.9, 0.3, 1, 92),
    "kiosk": Camera((0.7, 0.75, 0.7), 1.25, 0.6, 5, 80),
    "laptop": Camera((1.0, 0.88, 0.8), 1.0, 0.5, 2, 60),
}


def simulate_domains(folder: Path, clips: int = 24, frames: int = 4) -> list[Path]:
    """Writes a dataset for each camera, with `clips` live and as many spoof clips."""
    portrait = astronaut()
    face = find_faces(portrait)[0]
    for number, (name, device) in enumerate(CAMERAS.items()):
        rng, rows = np.random.default_rng(number), []
        for clip in range(2 * clips):
            attack = ATTACKS[clip % len(ATTACKS)] if clip >= clips else ""
            label, video = "spoof" if attack else "live", f"clip{clip:02}"
            pose = rng.uniform((-10, 0.85, -14, -14), (10, 1.25, 14, 14))
            light, medium = rng.uniform(0.75, 1.15), rng.integers(2**32)
            for frame in range(frames):
                scene = _posed(
                    effects.expose(portrait, light, 1), face, *pose + rng.normal(0, (1.5, 0.02, 3, 3))
                )
                if attack:  # the same print or screen throughout a clip
                    scene = _attack(scene, Patch(portrait, face), attack, int(medium))
                path = f"{label}/{video}/{frame}.jpg"
                device.capture(scene.pixels, folder / name / path, rng)
                rows.append((path, label, video, attack))
        write_table(folder / name / "manifest.csv", ("path", "label", "video", "attack"), rows)
    return [folder / name for name in CAMERAS]


def _attack(scene: Patch, room: Patch, kind: str, seed: int) -> Patch:
    """Passes over a medium so poor that no face shows on it."""
    while True:
        held = held_up(scene, room, kind, np.random.default_rng(seed))
        if any(face.confidence > _SURE for face in search(held.pixels, everyone=False)):
            return held
        seed += 1


def _posed(portrait: np.ndarray, face: Box, roll: float, zoom: float, right: float, down: float) -> Patch:
    centre, side = _FRAME_SIZE / 2 + np.array([right, down]), face.side * zoom
    motion = cv2.getRotationMatrix2D(face.centre, roll, zoom)
    motion[:, 2] += centre - face.centre
    pixels = cv2.warpAffine(portrait, motion, (_FRAME_SIZE, _FRAME_SIZE), borderMode=cv2.BORDER_REFLECT)
    return Patch(pixels, Box(centre[0] - side / 2, centre[1] - side / 2, side, side))


def run_demo(out: StrPath, epochs: int = 20) -> Summary:
    """Trains on three cameras and evaluates on the fourth; the report is `evaluation/report.html`."""
    with output_folder(out, "demo", ("data", "run", "evaluation")) as folder:
        *sources, target = simulate_domains(folder / "data")
        log.info("simulated %s; %s is left out of training", ", ".join(CAMERAS), target.name)
        (folder / "run" / CHECKPOINT).unlink(missing_ok=True)
        model = train(sources, folder / "run", "narrow", {"epochs": epochs, "augment": False, "terms": NOTE})
        return evaluate([target], folder / "evaluation", model, notes=[NOTE])
