"""Threading inside one tree. `ensembles.threads` runs whole trees side by side."""
