// Compiled for an architecture that the GPU is not, with no PTX.
__global__ void elsewhere() {}

void launch_other_architecture() { elsewhere<<<1, 32>>>(); }
