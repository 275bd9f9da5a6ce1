"""Live frames that are rejected, by the skin tone that each shows.

The tone is model-labelled: it is the lightness (CIE L*) of the middle of the face in the frame, so a dim
room makes a face count as darker. Close-ups are scored with no `room` limit.
"""

import numpy as np
from close_ups import cut
from listed_frames import arguments_for, rows_by_camera
from skimage.color import rgb2lab

import iadg
from iadg.faces import find_faces, window
from iadg.media import read_picture

BANDS = {"dark (L* under 35)": 35, "medium (35 to 55)": 55, "light (over 55)": 101}


def main():
    parser = arguments_for(__doc__)
    parser.add_argument("--model", nargs="+", default=["default", "open"])
    arguments = parser.parse_args()
    models, rejected = [iadg.load(name, room=0) for name in arguments.model], {band: [] for band in BANDS}
    for camera, rows in rows_by_camera(arguments).items():
        for row in (row for row in rows if row["label"] == "live"):
            frame = read_picture(arguments.data / camera / row["path"])
            for box in find_faces(frame, distant=False)[:1]:
                lightness = np.median(rgb2lab(frame[window(frame.shape, box, 0.5)])[..., 0])
                band = next(band for band, top in BANDS.items() if lightness < top)
                views = frame, cut(frame, row, 1)
                rejected[band].append(
                    [[not model.predict(view, "largest") for view in views] for model in models]
                )
    print("Percent of live frames rejected: whole / tight")
    for band, found in rejected.items():
        rates = zip(arguments.model, 100 * np.mean(found, 0), strict=True) if found else ()
        print(
            f"{band:20}{len(found):5} frames",
            *(f"  {name} {whole:.1f} / {tight:.1f}" for name, (whole, tight) in rates),
        )


if __name__ == "__main__":
    main()
