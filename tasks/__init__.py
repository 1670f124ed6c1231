"""Celery: the app, its one task, the workers and the clients that feed them.

A run talks to a `client.Client`, and a worker answers through an `uplink.Uplink`. Each comes in two
kinds: over a private folder for the embedded pool, and over Redis for a farm. `connect` is the way
in for a run and `worker` for a worker. Only a worker imports Celery.
"""
