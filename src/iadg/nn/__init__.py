"""Tensors in, tensors out. DKG, CSA and AIAW also work in any other network."""

from iadg.nn.aiaw import AIAW, covariance
from iadg.nn.backbones import Backbone, Features
from iadg.nn.csa import CSA
from iadg.nn.dkg import DKG
from iadg.nn.layers import instance_norm

__all__ = ["AIAW", "CSA", "DKG", "Backbone", "Features", "covariance", "instance_norm"]
