"""Other libraries' models in, and ours out as ONNX.

A reader (`lightgbm_text`, `xgboost_json`, `sklearn_trees`) describes a model in its library's
terms, as a `SourceModel`. `conversion` makes a `Pipeline` of that, with the same answers.
"""
