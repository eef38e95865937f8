"""The thin classes that make SPA an RLlib Algorithm."""
