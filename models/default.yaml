# It starts from `open`.
base: fast
epochs: 5
lr: 2.5e-4
