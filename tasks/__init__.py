"""Celery: the app, its one task, the workers and the clients that feed them."""
