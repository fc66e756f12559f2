"""The layouts that scoring derives from a model's trees, and the kernels that run on them."""
