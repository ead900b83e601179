"""Feedback, and the profiles that anyone can recompute from it."""
