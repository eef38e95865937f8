"""The run folder and the commands that fill and read it."""
