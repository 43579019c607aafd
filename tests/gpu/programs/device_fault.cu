__global__ void wild(int* nowhere) { *nowhere = 1; }

int main() {
  wild<<<1, 1>>>(nullptr);
  return cudaDeviceSynchronize() == cudaErrorIllegalAddress ? 3 : 0;
}
