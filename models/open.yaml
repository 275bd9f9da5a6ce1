base: fast
epochs: 40
# Stricter than `default`, since it has met no real attack.
threshold: 0.88
