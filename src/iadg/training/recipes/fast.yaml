# MobileNetV4, taught by a tuned DINOv2, which also judges the faces that the student is unsure of.
base: accurate
backbone: mobilenetv4_conv_small.e2400_r224_in1k
tuned_blocks: null
batch_norm: learnt
probe_input: mean
backbone_lr_scale: 1
teacher: open
teacher_sample_rate: 0.4
teacher_score_weight: 0.7
teacher_features: 3
unsure: [0.1, 0.97]
epochs: 10
steps_per_epoch: 400
batch_size: 16
lr: 5.0e-4
probe_weight_decay: 0.001
weight_decay: 0
precision: float32
