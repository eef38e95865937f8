"""`spa-ray sweep`: a grid of runs on Tune, which share their pre-training."""
