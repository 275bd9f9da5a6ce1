"""Error rates of models on real cameras, through the ordinary `predict`, beside the open peers'.

By frame, largest face, at the model's own threshold, and any verdict but `live` is a rejection. FRAMES is a
CSV file with the columns domain, path, label, tight_x, tight_y and tight_side, and perhaps the peers' scores.
Each domain is a folder in DATA. The figures mean something only for cameras that a model has not seen.
"""

import argparse
import csv
from pathlib import Path

import numpy as np

import iadg
from iadg.media import read_picture
from iadg.metrics import eer
from iadg.parallel import ordered_map

# The side of each track's square, as a share of the tight one, which is 1.3 face widths.
TRACKS = {"whole": None, "tight": 1.0, "bare": 0.8}
PEERS = ("silent_face", "facenox", "hairymax")
PEER_COLUMNS = {"whole": "{}", "tight": "{}_tight"}


def arguments_for(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path)
    parser.add_argument("frames", type=Path)
    parser.add_argument("--model", nargs="+", default=["default", "open"])
    parser.add_argument("--cameras", nargs="+", help="default: all in FRAMES")
    return parser


def rows_by_camera(arguments):
    rows = {}
    with arguments.frames.open(newline="") as file:
        for row in csv.DictReader(file):
            rows.setdefault(row["domain"], []).append(row)
    return {camera: rows[camera] for camera in arguments.cameras or rows}


def score_of(model, picture):
    score = model.predict(picture, "largest").score
    return -1 if score is None else score


def cut(frame, row, share):
    if share is None:
        return frame
    x, y, side = (int(row[f"tight_{name}"]) for name in ("x", "y", "side"))
    margin = round(side * (1 - share) / 2)
    return frame[y + margin : y + side - margin, x + margin : x + side - margin]


def rates(scores, rows, threshold):
    scores, live = np.asarray(scores), np.array([row["label"] == "live" for row in rows])
    rejected, accepted = (scores[live] < threshold).mean(), (scores[~live] >= threshold).mean()
    return 100 * np.array(
        [(rejected + accepted) / 2, rejected, accepted, eer(scores[live], scores[~live])[0]]
    )


def show(title, by_camera):
    hter, rejected, accepted, equal = np.mean(list(by_camera.values()), 0)
    each = ", ".join(f"{camera} {figures[0]:.1f}" for camera, figures in by_camera.items())
    print(f"{title:32}{hter:6.1f}{rejected:9.1f}{accepted:9.1f}{equal:6.1f}   {each}", flush=True)


def main():
    arguments = arguments_for(__doc__).parse_args()
    cameras = rows_by_camera(arguments)
    print(f"{'mean of the cameras, percent':32}  HTER rejected accepted   EER   HTER of each")
    for name in arguments.model:
        model = iadg.load(name)

        def judge(row, model=model):
            frame = read_picture(arguments.data / row["domain"] / row["path"])
            return [score_of(model, cut(frame, row, share)) for share in TRACKS.values()]

        scores = {camera: np.array(list(ordered_map(judge, rows))) for camera, rows in cameras.items()}
        for column, track in enumerate(TRACKS):
            figures = {c: rates(scores[c][:, column], cameras[c], model.info.threshold) for c in cameras}
            show(f"{Path(name).stem}, {track}", figures)
    for peer in (peer for peer in PEERS if peer in next(iter(cameras.values()))[0]):
        for track, column in PEER_COLUMNS.items():
            scores = {c: [float(row[column.format(peer)] or -1) for row in cameras[c]] for c in cameras}
            show(f"{peer}, {track}", {c: rates(scores[c], cameras[c], 0.5) for c in cameras})


if __name__ == "__main__":
    main()
