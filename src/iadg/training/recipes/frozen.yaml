# The paper's heads and a linear probe on a frozen DINOv2, which looks at the face and at its surroundings.
backbone: vit_small_patch14_reg4_dinov2.lvd142m
image_size: 224
crops: [1.3, 2.7]
width: 0.25
probe_share: 0.8
probe_weight_decay: 0.2
augment: true
simulate: 0.2
augmented_copies: 4
epochs: 6
steps_per_epoch: 50
batch_size: 32
lr: 1.0e-3
lr_step: cosine
label_smoothing: 0.2
val_fraction: 0
seed: 0
