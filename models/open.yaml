name: open
terms: >-
  Trained on HaGRID (Kapitanov et al.), whose licence, a reworking of CC BY-SA 4.0, these weights carry: commercial use
  is allowed with credit, and no portrait or privacy rights are granted. Also on portraits from the US House of
  Representatives, presumed public domain. See the model card.
teacher: vit_base_patch14_reg4_dinov2.lvd142m
teacher_size: 140
scenes: 18000
first:
  backbone: mobilenetv4_conv_small.e2400_r224_in1k
  phases:
    - {size: 112, examples: 102400, lr: 1.0e-3, output_lr: 1.0e-3, logit_weight: 0.2, weight_decay: 0.05}
    - {size: 126, examples: 8000, lr: 1.0e-4, output_lr: 1.0e-4, logit_weight: 0.2}
second:
  backbone: vit_small_patch14_reg4_dinov2.lvd142m
  phases:
    - {size: 112, examples: 36000, lr: 5.0e-5, output_lr: 3.0e-4, logit_weight: 0.1}
    - {size: 126, examples: 10000, lr: 1.5e-5, output_lr: 1.0e-4, logit_weight: 0.5}
offset: 1.4
filter_penalty: 1.8
threshold: 0.85
floor: 0.8
room: 1.5
# The first stage never accepts alone: at every bound tried, it let in attacks that the second stage stops.
unsure: [0.17, 1.0]
