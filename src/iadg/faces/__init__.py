"""Detect a face, crop it, and draw its pseudo-depth."""

from iadg.faces.crops import (
    MAX_CROP_SCALE,
    NEAR_SCALE,
    Box,
    Patch,
    crop_depth,
    resample_depth,
    window,
)
from iadg.faces.detect import MIN_FACE_SIDE, find_faces
from iadg.faces.mesh import pseudo_depth
from iadg.faces.networks import load_face_networks
from iadg.faces.resample import shrink
from iadg.faces.rules import CROP_KINDS, CropRule, crop
from iadg.faces.selection import select_faces

# Raise it when boxes, patches or depth maps change, so that no cache serves the old ones.
FACES_VERSION = 3

__all__ = [
    "CROP_KINDS",
    "FACES_VERSION",
    "MAX_CROP_SCALE",
    "MIN_FACE_SIDE",
    "NEAR_SCALE",
    "Box",
    "CropRule",
    "Patch",
    "crop",
    "crop_depth",
    "find_faces",
    "load_face_networks",
    "pseudo_depth",
    "resample_depth",
    "select_faces",
    "shrink",
    "window",
]
