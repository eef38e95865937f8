"""Losses, networks and the update. Outside `rllib`, this package needs only torch and numpy."""
