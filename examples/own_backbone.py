"""Trains IADG on a backbone of your own: python examples/own_backbone.py DATA... RUN

Or: iadg train DATA... --out RUN --recipe narrow --plugin examples/own_backbone.py --set backbone=strided
"""

import sys

from torch import nn

from iadg.nn import DKG, Backbone, Features
from iadg.training import register_backbone, train


class Strided(Backbone):
    def __init__(self, recipe):
        super().__init__()
        self.channels, self.size = 48, recipe.image_size // 8
        self.layers = nn.Sequential(
            nn.Conv2d(3, 24, 4, stride=4),
            nn.GELU(),
            DKG(24, 24),
            nn.GELU(),
            nn.Conv2d(24, self.channels, 2, stride=2),
        )

    def encode(self, pixels):
        return Features.of(self.layers(pixels / 127.5 - 1))


register_backbone("strided", Strided)

if __name__ == "__main__":
    *data, run = sys.argv[1:]
    print(train(data, run, "narrow", {"backbone": "strided", "epochs": 3}))
