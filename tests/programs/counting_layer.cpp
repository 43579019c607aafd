// Another tool's OpenCL layer, which prints each clFinish.
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_layer.h>

#include <cstdio>

static cl_icd_dispatch ours;
static const cl_icd_dispatch* below;

cl_int clGetLayerInfo(cl_layer_info, size_t, void* answer, size_t*) {
  return *static_cast<cl_layer_api_version*>(answer) = CL_LAYER_API_VERSION_100, CL_SUCCESS;
}

cl_int clInitLayer(cl_uint, const cl_icd_dispatch* next, cl_uint* slots, const cl_icd_dispatch** table) {
  ours = *(below = next);
  ours.clFinish = [](cl_command_queue queue) { return puts("clFinish"), below->clFinish(queue); };
  return *slots = sizeof ours / sizeof(void*), *table = &ours, CL_SUCCESS;
}
