# Fine-tunes the last layer of a model file, which `--from` names. Only these keys have an effect.
simulate: 0.7
probe_weight_decay: 1
epochs: 1
steps_per_epoch: 100
batch_size: 30
val_fraction: 0.25
seed: 0
