"""Jobs that collect and evaluate, and the EnvRunner that carries them out.

A job carries all that it needs and a worker keeps nothing, so a job gives the same result wherever it runs.
"""
