#include "opencl/queues.h"

#include <pthread.h>

#include <cstring>
#include <utility>

#include "opencl/trace.h"
#include "stream/recorder.h"
#include "stream/uuid.h"

namespace gputime::opencl {
namespace {

constexpr cl_device_info kUuidQuery = 0x106A;  // from the cl_khr_device_uuid extension

bool is_gpu(cl_device_id device) {
  return ask<api::clGetDeviceInfo, cl_device_type>(device, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_GPU;
}

bool is_nvidia(cl_device_id device) {
  return ask<api::clGetDeviceInfo, cl_uint>(device, CL_DEVICE_VENDOR_ID) == 0x10DE;
}

Device describe(Stream& stream, cl_device_id device, int32_t id) {
  using Info = api::clGetDeviceInfo;
  Device row{};
  row.id = id;
  row.name = stream.intern(ask_text<Info>(device, CL_DEVICE_NAME));
  row.uuid = stream.intern(uuid_of(device));
  const auto type = ask<Info, cl_device_type>(device, CL_DEVICE_TYPE);
  row.kind = stream.intern(type & CL_DEVICE_TYPE_GPU   ? "gpu"
                           : type & CL_DEVICE_TYPE_CPU ? "cpu"
                                                       : "accelerator");
  row.memory_bytes = ask<Info, cl_ulong>(device, CL_DEVICE_GLOBAL_MEM_SIZE);
  row.sm_count = ask<Info, cl_uint>(device, CL_DEVICE_MAX_COMPUTE_UNITS);
  row.block_threads = ask<Info, size_t>(device, CL_DEVICE_MAX_WORK_GROUP_SIZE);
  row.clock_mhz = ask<Info, cl_uint>(device, CL_DEVICE_MAX_CLOCK_FREQUENCY);
  return row;
}

// Tries with profiling first. If the driver refuses that, the program gets exactly what it asked for.
template <class Create>
cl_command_queue create_profiled(bool already_profiled, const cl_queue_properties* asked, size_t asked_count,
                                 Create create) {
  cl_command_queue queue = already_profiled ? nullptr : create(true);
  const bool hides_profiling = queue != nullptr;
  if (!queue) queue = create(false);
  if (!queue) return queue;
  Queues::all().add(queue, hides_profiling, {asked, asked + asked_count});
  with_trace([&](Trace& trace) { trace.queue(queue); });
  return queue;
}

cl_command_queue create_queue(cl_context context, cl_device_id device, cl_command_queue_properties flags,
                              cl_int* error) {
  return create_profiled(flags & CL_QUEUE_PROFILING_ENABLE, nullptr, 0, [&](bool profiled) {
    return forward<api::clCreateCommandQueue>(context, device,
                                              flags | (profiled ? CL_QUEUE_PROFILING_ENABLE : 0), error);
  });
}

cl_command_queue create_queue_with_properties(cl_context context, cl_device_id device,
                                              const cl_queue_properties* asked, cl_int* error) {
  constexpr size_t kMostProperties = 62;
  cl_queue_properties forced[kMostProperties + 3] = {CL_QUEUE_PROPERTIES, 0};
  size_t count = 0, used = 2;
  for (; asked && asked[count] && count < kMostProperties; count += 2) {
    if (asked[count] == CL_QUEUE_PROPERTIES) {
      forced[1] = asked[count + 1];
    } else {
      forced[used++] = asked[count];
      forced[used++] = asked[count + 1];
    }
  }
  const bool leave_alone =
      count == kMostProperties || (forced[1] & (CL_QUEUE_PROFILING_ENABLE | CL_QUEUE_ON_DEVICE));
  forced[1] |= CL_QUEUE_PROFILING_ENABLE;
  return create_profiled(leave_alone, asked, asked ? count + 1 : 0, [&](bool profiled) {
    return forward<api::clCreateCommandQueueWithProperties>(context, device, profiled ? forced : asked,
                                                            error);
  });
}

bool hides_profiling(cl_command_queue queue) { return Queues::all().hides_profiling(queue); }

cl_int get_queue_info(cl_command_queue queue, cl_command_queue_info question, size_t size, void* answer,
                      size_t* answer_size) {
  using Info = api::clGetCommandQueueInfo;
  if (question == CL_QUEUE_PROPERTIES_ARRAY &&
      forward<Info>(queue, question, 0, nullptr, nullptr) == CL_SUCCESS && hides_profiling(queue)) {
    const std::vector<cl_queue_properties> asked = Queues::all().asked_properties(queue);
    const size_t bytes = asked.size() * sizeof asked[0];
    if (answer && size < bytes) return CL_INVALID_VALUE;
    if (answer && bytes) memcpy(answer, asked.data(), bytes);
    if (answer_size) *answer_size = bytes;
    return CL_SUCCESS;
  }
  const cl_int result = forward<Info>(queue, question, size, answer, answer_size);
  if (result == CL_SUCCESS && question == CL_QUEUE_PROPERTIES && answer && hides_profiling(queue)) {
    *static_cast<cl_command_queue_properties*>(answer) &=
        ~cl_command_queue_properties(CL_QUEUE_PROFILING_ENABLE);
  }
  return result;
}

cl_int get_profiling_info(cl_event event, cl_profiling_info question, size_t size, void* answer,
                          size_t* answer_size) {
  if (event && hides_profiling(ask<api::clGetEventInfo, cl_command_queue>(event, CL_EVENT_COMMAND_QUEUE)))
    return CL_PROFILING_INFO_NOT_AVAILABLE;
  return forward<api::clGetEventProfilingInfo>(event, question, size, answer, answer_size);
}

}  // namespace

Queues& Queues::all() {
  static Queues* const queues = new Queues;
  // A forked child may have inherited them locked.
  [[maybe_unused]] static const int registered =
      pthread_atfork(nullptr, nullptr, [] { new (queues) Queues; });
  return *queues;
}

void Queues::add(cl_command_queue queue, bool hides_profiling, std::vector<cl_queue_properties> asked) {
  using Info = api::clGetCommandQueueInfo;
  const auto device = ask<Info, cl_device_id>(queue, CL_QUEUE_DEVICE);
  const bool in_order = !(ask<Info, cl_command_queue_properties>(queue, CL_QUEUE_PROPERTIES) &
                          CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
  Known added{{device, kUnknown, 0, 0, in_order, is_gpu(device), is_nvidia(device), hides_profiling},
              ask<Info, cl_context>(queue, CL_QUEUE_CONTEXT),
              std::move(asked)};
  const std::lock_guard lock(mutex_);
  added.queue.id = ++queue_count_;
  queues_[queue] = std::move(added);
}

Queue Queues::get(Stream& stream, cl_command_queue queue) {
  std::unique_lock lock(mutex_);
  auto entry = queues_.find(queue);
  if (entry == queues_.end()) {  // made before the hooks were in, or by a vendor's extension
    lock.unlock();
    add(queue, false, {});
    lock.lock();
    entry = queues_.find(queue);
  }
  Known& known = entry->second;
  if (known.described_in == &stream) return known.queue;
  Queue described = known.queue;
  lock.unlock();
  described.device = id_of(stream, described.handle);
  described.context = id_of(stream, known.context, described.device);
  lock.lock();
  known.described_in = &stream;
  return known.queue = described;
}

bool Queues::hides_profiling(cl_command_queue queue) {
  const std::lock_guard lock(mutex_);
  const auto known = queues_.find(queue);
  return known != queues_.end() && known->second.queue.hides_profiling;
}

std::vector<cl_queue_properties> Queues::asked_properties(cl_command_queue queue) {
  const std::lock_guard lock(mutex_);
  return queues_.at(queue).asked;
}

int32_t Queues::device_of(Stream& stream, cl_context context) {
  if (ask<api::clGetContextInfo, cl_uint>(context, CL_CONTEXT_NUM_DEVICES) != 1) return kUnknown;
  const int32_t device = id_of(stream, ask<api::clGetContextInfo, cl_device_id>(context, CL_CONTEXT_DEVICES));
  id_of(stream, context, device);
  return device;
}

std::pair<uint32_t, bool> Queues::number(std::map<const void*, Numbered>& all, const void* object,
                                         const Stream& stream) {
  const std::lock_guard lock(mutex_);
  Numbered& entry = all.emplace(object, Numbered{uint32_t(all.size())}).first->second;
  return {entry.number, std::exchange(entry.described_in, &stream) != &stream};
}

int32_t Queues::id_of(Stream& stream, cl_device_id device) {
  const auto [id, is_new] = number(devices_, device, stream);
  if (is_new) stream.add(describe(stream, device, id));
  if (is_new && is_nvidia(device)) tell_sampler({"using", uuid_of(device)});
  return id;
}

// From one, as CUDA's.
uint32_t Queues::id_of(Stream& stream, cl_context context, int32_t device) {
  const auto [number_from_zero, is_new] = number(contexts_, context, stream);
  if (is_new) stream.add(Context{number_from_zero + 1, device});
  return number_from_zero + 1;
}

std::string uuid_of(cl_device_id device) {
  const auto uuid = ask<api::clGetDeviceInfo, std::array<char, 16>>(device, kUuidQuery);
  return uuid == std::array<char, 16>{} ? "" : uuid_text(uuid.data());
}

void install_queue_hooks(void** table, size_t slots) {
  install<api::clCreateCommandQueue>(table, slots, create_queue);
  install<api::clCreateCommandQueueWithProperties>(table, slots, create_queue_with_properties);
  install<api::clGetCommandQueueInfo>(table, slots, get_queue_info);
  install<api::clGetEventProfilingInfo>(table, slots, get_profiling_info);
}

}  // namespace gputime::opencl
