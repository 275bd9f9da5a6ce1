"""Things held before a mouth and nose, drawn over a picture of a face."""

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

KINDS = ("mask", "paper", "cloth", "hand", "skin")


def covered(pixels, head, kind, rng, over="both"):
    """`head` is the face's mesh, and `over` is "mouth", "nose" or "both". `skin` is a patch of its colour."""
    points, size = head.points[:, :2], head.box.height
    middle = points[13, 0] + rng.normal(0, 0.02) * size
    top = points[2, 1] + 0.01 * size if over == "mouth" else points[195, 1] - 0.03 * size
    bottom = points[2, 1] + 0.05 * size if over == "nose" else points[152, 1] + rng.uniform(0, 0.2) * size
    half = rng.uniform(0.34, 0.5) * size
    area = middle - half, top, middle + half, bottom
    shape = Image.new("L", pixels.shape[1::-1])
    radius = 0 if kind == "paper" else min(0.2 * size, (bottom - top) / 3)
    ImageDraw.Draw(shape).rounded_rectangle(area, radius, 255)

    rows, columns = np.mgrid[: pixels.shape[0], : pixels.shape[1]].astype(np.float32) / size
    angle = rng.normal(0, 0.15 if kind == "mask" else 0.6)
    along = rows * np.cos(angle) + columns * np.sin(angle) + rng.random()
    cheeks = points[[50, 280, 9, 101, 330]].astype(int).clip(0, np.array(pixels.shape[1::-1]) - 1)
    skin = np.median(pixels[cheeks[:, 1], cheeks[:, 0]], 0)
    colour = skin * rng.uniform(0.85, 1.1) if kind in ("hand", "skin") else rng.uniform(15, 245, 3)
    shade = 1 + rng.normal(0, 0.3) * (columns - middle / size) + rng.normal(0, 0.3) * (rows - top / size)
    if kind == "hand":  # fingers, with dark gaps between them
        shade = shade * (1 - 0.45 * np.abs(np.cos(np.pi * along / 0.11)) ** 8)
    elif kind == "mask":  # pleats
        shade = shade * (1 + 0.08 * np.sin(along * 45))
    cover = colour * shade[..., None]
    if kind == "cloth":
        blotches = Image.fromarray(rng.integers(0, 256, (16, 16, 3), np.uint8)).resize((int(size),) * 2, 3)
        tiled = np.asarray(blotches)[
            (rows * size).astype(int) % int(size), (columns * size).astype(int) % int(size)
        ]
        cover = cover + rng.uniform(0.1, 0.6) * (tiled - 128.0)
    cover = Image.fromarray((cover + rng.normal(0, 2, (*shade.shape, 1))).clip(0, 255).astype(np.uint8))
    return np.asarray(Image.composite(cover, Image.fromarray(pixels), shape.filter(ImageFilter.BoxBlur(1))))
