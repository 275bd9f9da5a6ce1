"""How models fare in everyday conditions, and whether a trifling change flips a verdict.

By frame, for the largest face, and any verdict but `live` is a rejection. Each condition is made with Pillow,
apart from the simulator that training uses, and is applied to live frames and attacks alike.
"""

import io
from pathlib import Path

import numpy as np
from listed_frames import arguments_for, rows_by_camera
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageOps
from skimage.data import coffee

import iadg
from iadg.faces import find_faces
from iadg.faces.mesh import fit_mesh
from iadg.parallel import ordered_map

# Points of the face mesh.
MASK_OUTLINE = [234, 116, 195, 345, 454, 361, 397, 378, 152, 149, 172, 132]
EYES = [(33, 133), (362, 263)]


def saved(image, quality):
    image.save(file := io.BytesIO(), "JPEG", quality=quality)
    return Image.open(file).convert("RGB")


def region(image, box, shapes):
    """A soft mask of ellipses, each (left, top, right, bottom) in face widths from the face's centre."""
    mask = Image.new("L", image.size)
    for shape in shapes:
        ImageDraw.Draw(mask).ellipse((np.tile(box.centre, 2) + box.side * np.array(shape)).tolist(), 255)
    return mask.filter(ImageFilter.GaussianBlur(box.side / 25))


def before(image, box, background):
    person = region(image, box, [(-0.7, -1.05, 0.7, 0.75), (-1.6, 0.55, 1.6, 5)])
    return Image.composite(image, background, person)


def brightened(image, factor):
    return ImageEnhance.Brightness(image).enhance(factor)


def resized(image, zoom):
    return image.resize([round(edge * zoom) for edge in image.size])


def shaken(image, box):
    reach, pixels = max(1, round(box.side / 30)), np.asarray(image)
    return np.mean([np.roll(pixels, shift, 1) for shift in range(-reach, reach + 1)], 0).astype(np.uint8)


def tilted(image, box):
    """Mirrored at its edges, so that the turn brings in no black corners."""
    edge = image.height // 2
    padded = Image.fromarray(np.pad(image, ((edge, edge), (edge, edge), (0, 0)), "reflect"))
    centre = tuple(np.add(box.centre, edge))
    return ImageOps.crop(padded.rotate(25, Image.Resampling.BILINEAR, center=centre), edge)


def with_bars(image, box):
    width = min(image.width, image.height * 3 // 4)
    left = int(np.clip(box.centre[0] - width / 2, 0, image.width - width))
    return ImageOps.pad(
        image.crop((left, 0, left + width, image.height)), (image.height * 4 // 3, image.height)
    )


def wearing(paint):
    def dress(image, box):
        points, dressed = fit_mesh(np.asarray(image), box), image.copy()
        if points is not None:
            paint(ImageDraw.Draw(dressed), points[:, :2], box.side)
        return dressed

    return dress


def glasses(pen, points, side):
    eyes = [points[list(corners)].mean(0) for corners in EYES]
    reach = side * np.array([0.16, 0.12])
    for eye in eyes:
        pen.ellipse([*eye - reach, *eye + reach], None, "#222", 3)
    pen.line([*0.62 * eyes[0] + 0.38 * eyes[1], *0.38 * eyes[0] + 0.62 * eyes[1]], "#222", 3)


def mask(pen, points, _):
    pen.polygon(points[MASK_OUTLINE].ravel().tolist(), "#9fc3dc")


CONDITIONS = {
    "as recorded": lambda image, _: image,
    "greyscale": lambda image, _: image.convert("L"),
    "soft focus": lambda image, box: image.filter(ImageFilter.GaussianBlur(box.side / 60)),
    "motion blur": shaken,
    "bright": lambda image, _: brightened(image, 1.6),
    "dim": lambda image, _: brightened(image, 0.35),
    "backlit": lambda image, box: before(brightened(image, 0.55), box, brightened(image, 1.8)),
    "tilted head": tilted,
    "tilted, black corners": lambda image, box: image.rotate(
        25, Image.Resampling.BILINEAR, center=box.centre
    ),
    "far face": lambda image, box: resized(image, 60 / box.side),
    "twice the pixels": lambda image, _: resized(image, 2),
    "strong JPEG": lambda image, _: saved(image, 20),
    "black side bars": with_bars,
    "blurred background": lambda image, box: before(image, box, image.filter(ImageFilter.GaussianBlur(10))),
    "replaced background": lambda image, box: before(
        image, box, Image.fromarray(coffee()).resize(image.size)
    ),
    "glasses": wearing(glasses),
    "surgical mask": wearing(mask),
    "skin smoothing": lambda image, box: Image.composite(
        image.filter(ImageFilter.MedianFilter(5)), image, region(image, box, [(-0.5, -0.7, 0.5, 0.55)])
    ),
}
TRIFLES = {
    "two pixels trimmed": lambda image, _: ImageOps.crop(image, 2),
    "mirrored": lambda image, _: ImageOps.mirror(image),
    "saved again": lambda image, _: saved(image, 90),
}


def main():
    parser = arguments_for(__doc__)
    parser.add_argument("--model", nargs="+", default=["default", "open"])
    parser.add_argument("--most", type=int, default=40, help="frames of each class from each camera")
    arguments = parser.parse_args()
    models, rows = [iadg.load(name) for name in arguments.model], []
    for camera in rows_by_camera(arguments).values():
        for label in ("live", "spoof"):
            of_class = [row for row in camera if row["label"] == label]
            rows += of_class[:: -(-len(of_class) // arguments.most)]

    def accepted(row):
        image = Image.open(arguments.data / row["domain"] / row["path"]).convert("RGB")
        boxes = find_faces(np.asarray(image))
        pictures = [change(image, boxes[0]) if boxes else image for change in (CONDITIONS | TRIFLES).values()]
        return [[m.predict(picture, "largest").verdict == "live" for m in models] for picture in pictures]

    passed, live = np.array(list(ordered_map(accepted, rows))), np.array([r["label"] == "live" for r in rows])
    print(f"Percent accepted of {live.sum()} live frames and {(~live).sum()} attacks")
    print(" " * 22 + "".join(f"{Path(name).stem:>18}" for name in arguments.model))
    for name, column in zip(CONDITIONS | TRIFLES, passed.swapaxes(0, 1), strict=True):
        if name in CONDITIONS:
            cells = map(
                "{:.1f} / {:.1f}".format,
                100 * column[live].mean(0),
                100 * column[~live].mean(0),
                strict=True,
            )
        else:
            cells = map("{:.1f} flip".format, 100 * (column != passed[:, 0]).mean(0))
        print(f"{name:22}" + "".join(f"{cell:>18}" for cell in cells))


if __name__ == "__main__":
    main()
