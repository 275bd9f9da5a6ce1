# It continues the run of `open`, and takes on its terms too.
name: default
terms: >-
  For research and evaluation only. Trained on the NUAA Imposter Database (Tan, Li, Liu and Jiang, 2010) and on public
  recordings that state no licence.
teacher: vit_base_patch14_reg4_dinov2.lvd142m
teacher_size: 140
scenes: 3000
first:
  backbone: mobilenetv4_conv_small.e2400_r224_in1k
  phases:
    - {size: 126, examples: 18000, lr: 3.0e-4, output_lr: 3.0e-4, logit_weight: 0.2}
second:
  backbone: vit_small_patch14_reg4_dinov2.lvd142m
  phases:
    - {size: 126, examples: 4800, lr: 1.5e-5, output_lr: 1.0e-4, logit_weight: 0.5}
offset: 1.85
filter_penalty: 2.4
threshold: 0.85
floor: 0.8
room: 1.5
# The first stage never accepts alone: at every bound tried, it let in attacks that the second stage stops.
unsure: [0.2, 1.0]
