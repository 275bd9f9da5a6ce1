# It starts from `open`.
base: fast
epochs: 3
lr: 2.5e-4
