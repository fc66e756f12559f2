"""From the user's columns to the matrix that a model takes."""
