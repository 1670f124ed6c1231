"""Seeded, valid inputs for a model that comes without any."""
