"""Cuts each listed frame to a square around its face, into datasets for `iadg benchmark`.

OUT/tight/CAMERA holds the listed square, of about 1.3 face widths, and OUT/bare/CAMERA the face alone.
"""

from pathlib import Path

from listed_frames import arguments_for, rows_by_camera
from PIL import Image

from iadg.media import read_picture

# Each cut's side, as a share of the listed square's.
CUTS = {"tight": 1.0, "bare": 0.8}


def cut(frame, row, share):
    x, y, side = (int(row[f"tight_{name}"]) for name in ("x", "y", "side"))
    margin = round(side * (1 - share) / 2)
    return frame[y + margin : y + side - margin, x + margin : x + side - margin]


def main():
    parser = arguments_for(__doc__)
    parser.add_argument("--out", type=Path, required=True)
    arguments = parser.parse_args()
    for camera, rows in rows_by_camera(arguments).items():
        for row in rows:
            frame, path = read_picture(arguments.data / camera / row["path"]), Path(row["path"])
            for name, share in CUTS.items():
                # PNG, so that the cut keeps the frame's very pixels.
                file = arguments.out / name / camera / row["label"] / path.parent.name / f"{path.stem}.png"
                file.parent.mkdir(parents=True, exist_ok=True)
                Image.fromarray(cut(frame, row, share)).save(file, compress_level=1)
        print(f"{camera}: {len(rows)} frames")


if __name__ == "__main__":
    main()
