// Three launches on OpenCL: as a plug-in, as a mex file, or for a Fortran program.
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>

extern "C" int run() {
  const char* source = "kernel void plugged(global int* x) { x[get_global_id(0)] = 1; }";
  cl_platform_id platform;
  cl_device_id device;
  clGetPlatformIDs(1, &platform, nullptr);
  clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, nullptr);
  const cl_context context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr);
  const cl_command_queue queue = clCreateCommandQueueWithProperties(context, device, nullptr, nullptr);
  const cl_program program = clCreateProgramWithSource(context, 1, &source, nullptr, nullptr);
  clBuildProgram(program, 1, &device, "", nullptr, nullptr);
  const cl_kernel kernel = clCreateKernel(program, "plugged", nullptr);
  const cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, 256, nullptr, nullptr);
  clSetKernelArg(kernel, 0, sizeof buffer, &buffer);
  const size_t threads = 64;
  for (int i = 0; i < 3; i++) {
    clEnqueueNDRangeKernel(queue, kernel, 1, nullptr, &threads, nullptr, 0, nullptr, nullptr);
  }
  const cl_int status = clFinish(queue);
  clReleaseMemObject(buffer), clReleaseKernel(kernel), clReleaseProgram(program);
  clReleaseCommandQueue(queue), clReleaseContext(context);
  return status;
}

extern "C" void mexFunction(int, void**, int, const void**) { run(); }
