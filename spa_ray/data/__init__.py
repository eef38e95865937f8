"""Transitions, their readers and checks, scaling, and the mixed replay buffer."""
