# IADG as published. Keys that are left out keep their defaults, which docs/train.md lists.
image_size: 256
crops: [1.3]
kernel: dkg
style: csa
whitening: aiaw
epochs: 50
batch_size: 30
lr: 1.0e-4
lr_step: 10
seed: 0
