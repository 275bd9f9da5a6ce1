"""A CSV file of frames: domain, path, label, tight_x, tight_y, tight_side, and the peers' scores."""

import argparse
import csv
from pathlib import Path


def arguments_for(description, with_data=True):
    parser = argparse.ArgumentParser(description=description)
    if with_data:
        parser.add_argument("data", type=Path, help="has a folder for each domain")
    parser.add_argument("frames", type=Path, help=__doc__)
    parser.add_argument("--cameras", nargs="+", help="default: all in FRAMES")
    return parser


def rows_by_camera(arguments):
    rows = {}
    with arguments.frames.open(newline="") as file:
        for row in csv.DictReader(file):
            rows.setdefault(row["domain"], []).append(row)
    return {camera: rows[camera] for camera in arguments.cameras or rows}
