"""The open peers' error rates, from their stored scores, by the rules of `iadg benchmark --as-predict`."""

import numpy as np
from listed_frames import arguments_for, rows_by_camera

from iadg.metrics import Scores
from iadg.metrics.figures import Figures

PEERS = ("silent_face", "facenox", "hairymax")
COLUMNS = {"whole": "{}", "tight": "{}_tight"}
THRESHOLD = 0.5
FIGURES = ("hter", "bpcer", "far", "eer")


def rates(rows, column):
    attacks = [None if row["label"] == "live" else "" for row in rows]
    scores = Scores.of([float(row[column] or "nan") for row in rows], attacks)
    found = Figures(scores.rejecting_unscored(THRESHOLD), THRESHOLD).observed()
    return [100 * found[name] for name in FIGURES]


def main():
    cameras = rows_by_camera(arguments_for(__doc__, with_data=False).parse_args())
    titles = "".join(f"{name.upper():>7}" for name in FIGURES)
    print(f"{'mean of the cameras, percent':30}{titles}   HTER of each")
    for peer in PEERS:
        for cut, column in COLUMNS.items():
            found = {camera: rates(rows, column.format(peer)) for camera, rows in cameras.items()}
            means = "".join(f"{mean:7.1f}" for mean in np.mean(list(found.values()), 0))
            each = ", ".join(f"{camera} {figures[0]:.1f}" for camera, figures in found.items())
            print(f"{f'{peer}, {cut}':30}{means}   {each}")


if __name__ == "__main__":
    main()
