"""The one tree learner. `grower.Grower` is its face; `layout` explains how the parts fit."""
