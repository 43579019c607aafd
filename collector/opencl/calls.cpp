#include "opencl/calls.h"

namespace gputime::opencl {
namespace {

bool is_pinned(cl_mem buffer) {
  return ask<api::clGetMemObjectInfo, cl_mem_flags>(buffer, CL_MEM_FLAGS) & CL_MEM_ALLOC_HOST_PTR;
}

}  // namespace

std::string kernel_name(cl_kernel kernel) {
  return ask_text<api::clGetKernelInfo>(kernel, CL_KERNEL_FUNCTION_NAME);
}

void Done::launch(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions, const size_t* threads,
                  const size_t* block) {
  if (work) return;
  const Queue on = trace.queue(queue);
  const auto bytes = [&](cl_kernel_work_group_info question) {
    cl_ulong value = 0;
    const cl_int result =
        forward<api::clGetKernelWorkGroupInfo>(kernel, on.handle, question, sizeof value, &value, nullptr);
    return result == CL_SUCCESS ? int32_t(value) : kUnknown;
  };
  const auto along = [&](const size_t* sizes, cl_uint axis) -> size_t {
    return !sizes ? 0 : axis < dimensions ? sizes[axis] : 1;
  };
  Shape shape{};
  shape.name = trace.stream.intern(kernel_name(kernel));
  shape.device = on.device;
  shape.threads_x = along(threads, 0);
  shape.threads_y = along(threads, 1);
  shape.threads_z = along(threads, 2);
  shape.block_x = along(block, 0);
  shape.block_y = along(block, 1);
  shape.block_z = along(block, 2);
  shape.context = on.context;
  shape.registers = shape.cache_requested = shape.cache_executed = kUnknown;
  // OpenCL's local memory is CUDA's shared memory, and its private memory is CUDA's local memory.
  shape.static_shared_bytes = bytes(CL_KERNEL_LOCAL_MEM_SIZE);
  shape.local_bytes = bytes(CL_KERNEL_PRIVATE_MEM_SIZE);
  work = shape;
}

void Done::copy(const char* direction, uint64_t bytes, cl_command_queue queue, const void* host) {
  Copy row{};
  row.bytes = bytes;
  row.asynchronous = !blocked;
  row.direction = trace.stream.intern(direction);
  if (host && trace.queue(queue).on_gpu)
    row.host_memory = trace.stream.intern(trace.buffers.is_pinned(host) ? "pinned" : "pageable");
  work = row;
}

void Done::map(cl_mem buffer, uint64_t bytes) {
  trace.buffers.map(made, bytes, is_pinned(buffer));
  copy("map", bytes);
}

void Done::allocate(cl_context context) {
  using Info = api::clGetMemObjectInfo;
  const auto buffer = static_cast<cl_mem>(made);
  if (ask<Info, cl_mem>(buffer, CL_MEM_ASSOCIATED_MEMOBJECT)) return;  // an image over a buffer's memory
  trace.buffers.add(buffer, ask<Info, size_t>(buffer, CL_MEM_SIZE), trace.device_of(context),
                    is_pinned(buffer) ? "pinned" : "device");
}

}  // namespace gputime::opencl
