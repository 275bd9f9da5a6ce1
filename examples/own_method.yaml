# The network and schedule of `narrow`, trained by the method in own_method.py.
base: narrow
kernel: none  # DKG is part of IADG
method: live_centre
centre_weight: 0.5
