"""Builds one bundled model from its recipe. `make models` runs it for both."""

import argparse
import logging
from pathlib import Path

from iadg.training.distillation.build import DistillationRecipe, build

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("recipe", type=Path)
parser.add_argument("data", type=Path, nargs="+")
parser.add_argument("--out", type=Path, required=True)
parser.add_argument("--from", type=Path, dest="parent", help="a finished run to continue")
arguments = parser.parse_args()

logging.basicConfig(format="%(asctime)s %(message)s")
logging.getLogger("iadg").setLevel(logging.INFO)
print(build(DistillationRecipe.read(arguments.recipe), arguments.data, arguments.out, arguments.parent))
