# SA-FAS on the binary CNN, with the schedule of `paper`.
base: binary
method: safas
