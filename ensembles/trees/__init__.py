"""The one tree learner, which works on histograms of binned columns.

`grower.Grower` grows trees under `params.TreeParams`. The stages are `binning`, `histograms`,
`splitting` and `growing`, and `parallel` spreads them over threads. Read `structures` first.
"""
