"""Trainings as jobs: accepted into a queue, then run in a worker process or on a cluster."""
