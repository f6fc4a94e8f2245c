# Chosen with recipe=none, to train on the plain defaults.
