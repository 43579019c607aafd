// Builds without ROCm's headers.
#define __global__ __attribute__((global))
#define __shared__ __attribute__((shared))
struct dim3 { unsigned x, y, z; };
extern "C" int hipLaunchKernel(const void*, dim3, dim3, void**, unsigned long, void*);

__global__ void scale(float* out) {
  __shared__ float tile[4096];
  int i = __builtin_amdgcn_workitem_id_x();
  tile[i] = 2 * out[i];
  __builtin_amdgcn_s_barrier();
  out[i] = tile[i ^ 1];
}
