"""The log of CUDA_PROFILE=1: what it is to hold, its files, and writing it while the program runs."""
