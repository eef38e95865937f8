"""`plan` and `collect`: one round of collection, for people who carry it out by hand or elsewhere."""
