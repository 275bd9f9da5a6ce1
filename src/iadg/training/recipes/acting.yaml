# `narrow`, with the changes that make DKG, CSA, AIAW and the depth loss act. docs/method.md explains each.
base: narrow
kernel_norm: true
style_spread: 4
mask_momentum: 0.8
whitening_weight: 0.25
depth_weight: 1
