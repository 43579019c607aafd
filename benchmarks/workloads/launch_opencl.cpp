// A launch-bound OpenCL load on the first device. Prints microseconds a launch, the median of nine rounds.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <algorithm>
#include <chrono>
#include <cstdio>

int main(int argc, char**) {
  cl_platform_id platform;
  cl_device_id device;
  if (clGetPlatformIDs(1, &platform, nullptr) ||
      clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, nullptr))
    return 1;
  const cl_context context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr);
  // With an argument it has the driver time each launch and reads the times: the floor for any profiler.
  const bool timed = argc > 1;
  const cl_command_queue queue =
      clCreateCommandQueue(context, device, timed ? CL_QUEUE_PROFILING_ENABLE : 0, nullptr);
  const char* source = "kernel void tick() {}";
  const cl_program program = clCreateProgramWithSource(context, 1, &source, nullptr, nullptr);
  clBuildProgram(program, 0, nullptr, nullptr, nullptr, nullptr);
  const cl_kernel kernel = clCreateKernel(program, "tick", nullptr);

  constexpr int kLaunches = 10'000;
  static cl_event events[kLaunches];
  const size_t items = 32;
  double us[9];
  for (double& round_us : us) {
    const auto start = std::chrono::steady_clock::now();
    for (cl_event& event : events) {
      if (clEnqueueNDRangeKernel(queue, kernel, 1, nullptr, &items, &items, 0, nullptr,
                                 timed ? &event : nullptr))
        return 1;
    }
    clFinish(queue);
    for (int i = 0; timed && i < kLaunches; i++) {
      cl_ulong ns;
      clGetEventProfilingInfo(events[i], CL_PROFILING_COMMAND_START, sizeof ns, &ns, nullptr);
      clGetEventProfilingInfo(events[i], CL_PROFILING_COMMAND_END, sizeof ns, &ns, nullptr);
      clReleaseEvent(events[i]);
    }
    round_us = std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count() /
               kLaunches;
  }
  std::sort(us, us + 9);
  printf("us/launch plain %.2f\n", us[4]);
}
