"""PeakVI and its trainer. Needs only torch, NumPy, SciPy, numba and safetensors."""
