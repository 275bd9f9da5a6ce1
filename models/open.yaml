base: fast
epochs: 30
