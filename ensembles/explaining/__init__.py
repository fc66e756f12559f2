"""SHAP values of a trained model: exact for sums of trees, and sampled for the rest."""
