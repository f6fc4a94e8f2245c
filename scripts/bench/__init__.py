"""`make bench`: rlrun and its peers, side by side."""
