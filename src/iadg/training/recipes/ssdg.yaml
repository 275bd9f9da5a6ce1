# SSDG on the binary CNN.
base: binary
method: ssdg
