// A program before and after a change, for gputime diff: build it again with -DAFTER.
namespace {

__global__ void steady(float* out, int trips) {
  float x = threadIdx.x;
  for (int t = 0; t < trips; t++) x = x * 1.0001f + 0.5f;
  out[blockIdx.x * blockDim.x + threadIdx.x] = x;
}

#ifdef AFTER
__global__ void gather(const float* in, float* out, int stride) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = in[i * stride] + in[i * stride + 4];
}

__global__ void fused(float* out) { out[threadIdx.x] = 1; }
#else
__global__ void gather(const float* in, float* out) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = in[i];
}

__global__ void apart(float* out) { out[threadIdx.x] = 1; }
#endif

}  // namespace

template <int kTile>
__global__ void tiled(float* out, int trips) {
  __shared__ float tile[kTile];
  for (int t = 0; t < trips; t++) tile[(threadIdx.x + t) % kTile] = t, __syncthreads();
  out[blockIdx.x] = tile[threadIdx.x];
}

int main() {
  constexpr int kThreads = 1 << 24;
  float *in, *out;
  cudaMalloc(&in, kThreads * 8 * sizeof *in), cudaMalloc(&out, kThreads * sizeof *out);
  for (int round = 0; round < 20; round++) {
    steady<<<4096, 256>>>(out, 2000);
    tiled<1024><<<1024, 128>>>(out, 400);
#ifdef AFTER
    gather<<<kThreads / 256, 256>>>(in, out, 8);
    tiled<8192><<<1024, 128>>>(out, 200);
    fused<<<1, 32>>>(out);
#else
    gather<<<kThreads / 256, 256>>>(in, out);
    tiled<8192><<<1024, 128>>>(out, 400);
    apart<<<1, 32>>>(out);
#endif
  }
  return cudaDeviceSynchronize();
}
