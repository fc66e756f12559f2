"""Loaded models, and the one predict function behind every protocol."""
