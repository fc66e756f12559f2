"""All that knows the insides of numba or LLVM: decorators, the kernel cache, SIMD, intrinsics."""
