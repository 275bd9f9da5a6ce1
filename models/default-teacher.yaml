# The teacher and second stage of `default`. It starts from that of `open`.
base: accurate
epochs: 2
lr: 6.0e-4
terms: >-
  For research and evaluation only. Trained on the NUAA Imposter Database (Tan, Li, Liu and Jiang, 2010) and on public
  recordings that state no licence.
