"""Making an env, flattening its observations, getting and setting its state, and scoring its returns."""
