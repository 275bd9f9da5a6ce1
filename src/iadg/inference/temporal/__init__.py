"""What videos, streams and checks share: which frames are judged, and the evidence on each person."""
