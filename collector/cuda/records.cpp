#include "cuda/records.h"

#include <cstring>

#include "cuda/subscriber.h"
#include "cuda/traced.h"
#include "stream/recorder.h"

namespace gputime::cuda {
namespace {

std::atomic<uint64_t> last_canary_ns{0}, canary_before_ns{0};

// The last time for which kernels and copies were not recorded.
std::atomic<uint64_t> gap_from_ns{UINT64_MAX}, gap_until_ns{0};

bool is_runtime_launch[kMostCalls], is_unwanted[2][kMostCalls];
std::atomic<Text> call_names[2][kMostCalls];

const char* direction(uint8_t kind) {
  switch (kind) {
    case CUPTI_ACTIVITY_MEMCPY_KIND_HTOD:
    case CUPTI_ACTIVITY_MEMCPY_KIND_HTOA:
      return "host to device";
    case CUPTI_ACTIVITY_MEMCPY_KIND_DTOH:
    case CUPTI_ACTIVITY_MEMCPY_KIND_ATOH:
      return "device to host";
    case CUPTI_ACTIVITY_MEMCPY_KIND_DTOD:
    case CUPTI_ACTIVITY_MEMCPY_KIND_ATOA:
    case CUPTI_ACTIVITY_MEMCPY_KIND_ATOD:
    case CUPTI_ACTIVITY_MEMCPY_KIND_DTOA:
      return "device to device";
    case CUPTI_ACTIVITY_MEMCPY_KIND_HTOH:
      return "host to host";
    case CUPTI_ACTIVITY_MEMCPY_KIND_PTOP:
      return "peer to peer";
    default:
      return "unknown";
  }
}

const char* memory_kind(uint32_t kind) {
  switch (kind) {
    case CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE:
      return "pageable";
    case CUPTI_ACTIVITY_MEMORY_KIND_PINNED:
      return "pinned";
    case CUPTI_ACTIVITY_MEMORY_KIND_DEVICE:
    case CUPTI_ACTIVITY_MEMORY_KIND_ARRAY:
      return "device";
    case CUPTI_ACTIVITY_MEMORY_KIND_MANAGED:
      return "managed";
    case CUPTI_ACTIVITY_MEMORY_KIND_DEVICE_STATIC:
    case CUPTI_ACTIVITY_MEMORY_KIND_MANAGED_STATIC:
      return "static";
    default:
      return "unknown";
  }
}

// Each record is read through its newest struct, but only in fields that CUPTI 12.9 has in the same place.
void copy_kernel(Stream& stream, const CUpti_ActivityKernel13& kernel) {
  Shape shape = shape_with(stream.intern(kernel.name), kernel.deviceId, kernel.contextId,
                           {uint32_t(kernel.gridX), uint32_t(kernel.gridY), uint32_t(kernel.gridZ)},
                           {uint32_t(kernel.blockX), uint32_t(kernel.blockY), uint32_t(kernel.blockZ)});
  shape.registers = kernel.registersPerThread;
  shape.static_shared_bytes = kernel.staticSharedMemory;
  shape.dynamic_shared_bytes = kernel.dynamicSharedMemory;
  shape.shared_config_bytes = kernel.sharedMemoryExecuted;
  shape.cache_requested = kernel.cacheConfig.config.requested;
  shape.cache_executed = kernel.cacheConfig.config.executed;
  stream.add(Launch{kernel.start, kernel.end, call_id(kernel.correlationId), 0, kernel.streamId}, shape);
}

template <class Record>
void copy_transfer(Stream& stream, const Record& record, const char* direction, const char* host_memory,
                   bool from_array = false, bool to_array = false) {
  stream.add(Copy{record.start, record.end, call_id(record.correlationId), record.bytes,
                  int32_t(record.deviceId), record.streamId, stream.intern(direction),
                  stream.intern(host_memory), record.contextId,
                  bool(record.flags & CUPTI_ACTIVITY_FLAG_MEMCPY_ASYNC), from_array, to_array});
}

void copy_memcpy(Stream& stream, const CUpti_ActivityMemcpy7& copy) {
  const char* way = direction(copy.copyKind);
  const bool from_host = strncmp(way, "host", 4) == 0, to_host = strstr(way, "to host");
  copy_transfer(stream, copy, way,
                from_host ? memory_kind(copy.srcKind)
                : to_host ? memory_kind(copy.dstKind)
                          : "",
                copy.srcKind == CUPTI_ACTIVITY_MEMORY_KIND_ARRAY,
                copy.dstKind == CUPTI_ACTIVITY_MEMORY_KIND_ARRAY);
}

void copy_memory(Stream& stream, const CUpti_ActivityMemory4& memory) {
  Memory row{memory.timestamp,
             memory.address,
             memory.bytes,
             int32_t(memory.deviceId),
             memory.contextId,
             0,
             call_id(memory.correlationId)};
  const bool allocates = memory.memoryOperationType == CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_ALLOCATION;
  // The driver's pool for the allocations of graphs has no address, and grows and shrinks in steps.
  const bool graph_pool = memory.address == 0;
  if (graph_pool) row.address = ~uint64_t(memory.deviceId) ^ memory.bytes;
  if (allocates) row.kind = stream.intern(graph_pool ? "graph pool" : memory_kind(memory.memoryKind));
  // A stream-ordered allocation belongs to the device's pool, and outlives its context.
  if (memory.isAsync) row.context = 0;
  stream.add(row);
}

void copy_call(Stream& stream, const CUpti_ActivityAPI& call) {
  const bool driver = call.kind == CUPTI_ACTIVITY_KIND_DRIVER;
  if (driver && call.cbid == kCanary) {
    if (call.start > last_canary_ns) last_canary_ns = call.start;
    return;
  }
  if (call.cbid < kMostCalls && is_unwanted[driver][call.cbid]) return;
  // Memory that is allocated in a pause is still held after it.
  const bool grants_access = driver && call.cbid == CUPTI_DRIVER_TRACE_CBID_cuMemSetAccess;
  if (gap_from_ns <= call.start && call.start < gap_until_ns && !grants_access) return;
  // The driver's call inside it has a row already.
  if (!driver && call.returnValue == cudaSuccess && call.cbid < kMostCalls && is_runtime_launch[call.cbid])
    return;
  const Text name =
      call_name(stream, driver ? CUPTI_CB_DOMAIN_DRIVER_API : CUPTI_CB_DOMAIN_RUNTIME_API, call.cbid);
  stream.add(Call{call.start, call.end, call_id(call.correlationId), name, call.threadId,
                  int32_t(call.returnValue)});
}

}  // namespace

void record_work(bool on) {
  if (!on) gap_from_ns = subscriber.timestamp_ns();
  gap_until_ns = on ? subscriber.timestamp_ns() : UINT64_MAX;
  for (const auto kind : kTracedKinds) {
    // See instruction_counts.h.
    if (depth() != Depth::kInstructions && kind != CUPTI_ACTIVITY_KIND_MEMORY2)
      on ? subscriber.enable(kind) : subscriber.disable(kind);
  }
}

bool work_is_recorded() { return gap_until_ns != UINT64_MAX; }

void record_calls(bool on, bool late) {
  const auto turn = [on](CUpti_ActivityKind kind) {
    on ? subscriber.enable(kind) : subscriber.disable(kind);
  };
  turn(CUPTI_ACTIVITY_KIND_MEMORY2);
  // Once CUDA has started, CUPTI 12.9 gives no records of calls that are chosen singly.
  const bool all = late && !subscriber.is_newer();
  for_each_call(vendor.cuptiGetCallbackName, [&](auto domain, auto id, const char* name) {
    const bool driver = domain == CUPTI_CB_DOMAIN_DRIVER_API, has_callback = driver && is_launch(name);
    is_unwanted[driver][id] = has_callback || is_chatty(name);
    if (has_callback)  // see launch_calls.h
      return on ? subscriber.enable_callback(domain, id) : subscriber.disable_callback(domain, id);
    // The runtime refuses some launches before the driver sees them. These must be records: with runtimes
    // 12.4 and 12.6, a program whose first call is a bad launch crashes if the call has a callback.
    is_runtime_launch[id] |= is_launch(name);
    if (!all && !is_unwanted[driver][id]) subscriber.record_calls(domain, id, on);
  });
  if (all) turn(CUPTI_ACTIVITY_KIND_DRIVER), turn(CUPTI_ACTIVITY_KIND_RUNTIME);
}

void call_canary() {
  canary_before_ns = last_canary_ns.load();
  size_t bytes;
  vendor.cuDeviceTotalMem_v2(&bytes, 0);
}

Shape shape_with(Text name, uint32_t device, uint32_t context, std::array<uint32_t, 3> grid,
                 std::array<uint32_t, 3> block) {
  Shape shape{};
  shape.name = name;
  shape.device = device;
  shape.context = context;
  shape.cache_requested = shape.cache_executed = kUnknown;
  shape.block_x = block[0];
  shape.block_y = block[1];
  shape.block_z = block[2];
  shape.threads_x = uint64_t(grid[0]) * block[0];
  shape.threads_y = uint64_t(grid[1]) * block[1];
  shape.threads_z = uint64_t(grid[2]) * block[2];
  // CUPTI 12.9 and 13.4 give zero for a kernel with a 1 KiB stack frame; Function rows have the size.
  shape.local_bytes = kUnknown;
  return shape;
}

void copy_record(Stream& stream, const CUpti_Activity& record) {
  switch (record.kind) {
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL:
      return copy_kernel(stream, reinterpret_cast<const CUpti_ActivityKernel13&>(record));
    case CUPTI_ACTIVITY_KIND_MEMCPY:
      return copy_memcpy(stream, reinterpret_cast<const CUpti_ActivityMemcpy7&>(record));
    case CUPTI_ACTIVITY_KIND_MEMCPY2:
      return copy_transfer(stream, reinterpret_cast<const CUpti_ActivityMemcpyPtoP4&>(record), "peer to peer",
                           "");
    case CUPTI_ACTIVITY_KIND_MEMSET:
      return copy_transfer(stream, reinterpret_cast<const CUpti_ActivityMemset5&>(record), "memset", "");
    case CUPTI_ACTIVITY_KIND_MEMORY2:
      return copy_memory(stream, reinterpret_cast<const CUpti_ActivityMemory4&>(record));
    case CUPTI_ACTIVITY_KIND_DRIVER:
    case CUPTI_ACTIVITY_KIND_RUNTIME:
      return copy_call(stream, reinterpret_cast<const CUpti_ActivityAPI&>(record));
    default:
      return;
  }
}

bool canary_came_back() { return last_canary_ns > canary_before_ns; }

Text call_name(Stream& stream, CUpti_CallbackDomain domain, CUpti_CallbackId id) {
  if (id >= kMostCalls) return 0;
  std::atomic<Text>& name = call_names[domain == CUPTI_CB_DOMAIN_DRIVER_API][id];
  if (name == 0) {
    const char* text = nullptr;
    vendor.cuptiGetCallbackName(domain, id, &text);
    name = stream.intern(text);
  }
  return name;
}

void forget_call_names() {
  for (auto& domain : call_names) std::fill(std::begin(domain), std::end(domain), 0);
}

uint64_t call_id(uint32_t correlation) {
  // Records arrive out of order, but never by half the range.
  static std::atomic<uint64_t> latest{0};
  if (correlation == 0) return 0;
  const uint64_t near = latest.load(std::memory_order_relaxed);
  const int64_t id = near + int32_t(correlation - uint32_t(near));
  if (id < 0) return correlation;
  // Seldom written, so that launching threads do not fight over it.
  if (uint64_t(id) > near + (1 << 20)) latest.store(id, std::memory_order_relaxed);
  return id;
}

}  // namespace gputime::cuda
