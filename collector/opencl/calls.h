// What each hooked call means: the kernel, copy or allocation that it stands for.
//
// `after` is overloaded on the call, and takes as many of the call's own arguments as it needs.
#pragma once

#include "opencl/trace.h"

namespace gputime::opencl {

using Work = std::optional<std::variant<Shape, Copy>>;

// A call that has succeeded.
struct Done {
  Trace& trace;
  void* made;  // what it returned, if a pointer
  Work& work;  // --counters has a launch's before the call
  bool blocked = false;

  void launch(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions, const size_t* threads,
              const size_t* block);
  void copy(const char* direction, uint64_t bytes, cl_command_queue queue = nullptr,
            const void* host = nullptr);
  void map(cl_mem buffer, uint64_t bytes);
  void allocate(cl_context context);
};

std::string kernel_name(cl_kernel kernel);

using Region = const size_t*;
inline uint64_t volume(Region region) { return uint64_t(region[0]) * region[1] * region[2]; }
inline uint64_t image_bytes(cl_mem image, Region region) {
  return volume(region) * ask<api::clGetImageInfo, size_t>(image, CL_IMAGE_ELEMENT_SIZE);
}

constexpr const char *kToHost = "device to host", *kToDevice = "host to device",
                     *kOnDevice = "device to device";

#define GPUTIME_AFTER(call, ...) inline void after(api::call, Done& done, __VA_ARGS__, ...)

GPUTIME_AFTER(clEnqueueNDRangeKernel, cl_command_queue queue, cl_kernel kernel, cl_uint dimensions, Region,
              Region threads, Region block) {
  done.launch(queue, kernel, dimensions, threads, block);
}
GPUTIME_AFTER(clEnqueueTask, cl_command_queue queue, cl_kernel kernel) {
  const size_t one = 1;
  done.launch(queue, kernel, 1, &one, &one);
}
GPUTIME_AFTER(clEnqueueReadBuffer, cl_command_queue queue, cl_mem, cl_bool blocking, size_t, size_t bytes,
              void* host) {
  done.blocked = blocking;
  done.copy(kToHost, bytes, queue, host);
}
GPUTIME_AFTER(clEnqueueWriteBuffer, cl_command_queue queue, cl_mem, cl_bool blocking, size_t, size_t bytes,
              const void* host) {
  done.blocked = blocking;
  done.copy(kToDevice, bytes, queue, host);
}
GPUTIME_AFTER(clEnqueueReadBufferRect, cl_command_queue queue, cl_mem, cl_bool blocking, Region, Region,
              Region region, size_t, size_t, size_t, size_t, void* host) {
  done.blocked = blocking;
  done.copy(kToHost, volume(region), queue, host);
}
GPUTIME_AFTER(clEnqueueWriteBufferRect, cl_command_queue queue, cl_mem, cl_bool blocking, Region, Region,
              Region region, size_t, size_t, size_t, size_t, const void* host) {
  done.blocked = blocking;
  done.copy(kToDevice, volume(region), queue, host);
}
GPUTIME_AFTER(clEnqueueReadImage, cl_command_queue queue, cl_mem image, cl_bool blocking, Region,
              Region region, size_t, size_t, void* host) {
  done.blocked = blocking;
  done.copy(kToHost, image_bytes(image, region), queue, host);
}
GPUTIME_AFTER(clEnqueueWriteImage, cl_command_queue queue, cl_mem image, cl_bool blocking, Region,
              Region region, size_t, size_t, const void* host) {
  done.blocked = blocking;
  done.copy(kToDevice, image_bytes(image, region), queue, host);
}
GPUTIME_AFTER(clEnqueueCopyBuffer, cl_command_queue, cl_mem, cl_mem, size_t, size_t, size_t bytes) {
  done.copy(kOnDevice, bytes);
}
GPUTIME_AFTER(clEnqueueCopyBufferRect, cl_command_queue, cl_mem, cl_mem, Region, Region, Region region) {
  done.copy(kOnDevice, volume(region));
}
GPUTIME_AFTER(clEnqueueCopyImage, cl_command_queue, cl_mem image, cl_mem, Region, Region, Region region) {
  done.copy(kOnDevice, image_bytes(image, region));
}
GPUTIME_AFTER(clEnqueueCopyImageToBuffer, cl_command_queue, cl_mem image, cl_mem, Region, Region region) {
  done.copy(kOnDevice, image_bytes(image, region));
}
GPUTIME_AFTER(clEnqueueCopyBufferToImage, cl_command_queue, cl_mem, cl_mem image, size_t, Region,
              Region region) {
  done.copy(kOnDevice, image_bytes(image, region));
}
GPUTIME_AFTER(clEnqueueSVMMemcpy, cl_command_queue, cl_bool blocking, void*, const void*, size_t bytes) {
  done.blocked = blocking;
  done.copy("unknown", bytes);
}
GPUTIME_AFTER(clEnqueueFillBuffer, cl_command_queue, cl_mem, const void*, size_t, size_t, size_t bytes) {
  done.copy("memset", bytes);
}
GPUTIME_AFTER(clEnqueueFillImage, cl_command_queue, cl_mem image, const void*, Region, Region region) {
  done.copy("memset", image_bytes(image, region));
}
GPUTIME_AFTER(clEnqueueSVMMemFill, cl_command_queue, void*, const void*, size_t, size_t bytes) {
  done.copy("memset", bytes);
}
GPUTIME_AFTER(clEnqueueMapBuffer, cl_command_queue, cl_mem buffer, cl_bool blocking, cl_map_flags, size_t,
              size_t bytes) {
  done.blocked = blocking;
  done.map(buffer, bytes);
}
GPUTIME_AFTER(clEnqueueMapImage, cl_command_queue, cl_mem image, cl_bool blocking, cl_map_flags, Region,
              Region region) {
  done.blocked = blocking;
  done.map(image, image_bytes(image, region));
}
GPUTIME_AFTER(clEnqueueUnmapMemObject, cl_command_queue, cl_mem, void* start) {
  done.copy("unmap", done.trace.buffers.unmap(start));
}
GPUTIME_AFTER(clCreateBuffer, cl_context context) { done.allocate(context); }
GPUTIME_AFTER(clCreateBufferWithProperties, cl_context context) { done.allocate(context); }
GPUTIME_AFTER(clCreateImage, cl_context context) { done.allocate(context); }
GPUTIME_AFTER(clCreateImage2D, cl_context context) { done.allocate(context); }
GPUTIME_AFTER(clCreateImage3D, cl_context context) { done.allocate(context); }
GPUTIME_AFTER(clCreateImageWithProperties, cl_context context) { done.allocate(context); }
GPUTIME_AFTER(clSVMAlloc, cl_context context, cl_svm_mem_flags, size_t bytes) {
  if (done.made) done.trace.buffers.add(done.made, bytes, done.trace.device_of(context), "managed");
}

// These are hooked for their time and their errors alone.
inline void after(api::clFinish, Done&, ...) {}
inline void after(api::clWaitForEvents, Done&, ...) {}
inline void after(api::clBuildProgram, Done&, ...) {}
inline void after(api::clCreateKernel, Done&, ...) {}

}  // namespace gputime::opencl
