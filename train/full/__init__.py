"""Adversarial training of the Full engine."""
