"""The decisions around the learner: what to collect and evaluate next, and what it has cost. No Ray here."""
