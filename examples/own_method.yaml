# The network and schedule of `narrow`, trained by the method in own_method.py.
base: narrow
method: live_centre
centre_weight: 0.5
