base: fast
epochs: 40
