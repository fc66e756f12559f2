"""The machinery that several methods use. Each algorithm has its own file one folder up."""
