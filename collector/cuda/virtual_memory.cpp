#include "cuda/virtual_memory.h"

#include <algorithm>

#include "cuda/subscriber.h"

namespace gputime::cuda {
namespace {

constexpr CUpti_CallbackId kCalls[] = {CUPTI_DRIVER_TRACE_CBID_cuMemCreate,
                                       CUPTI_DRIVER_TRACE_CBID_cuMemRelease, CUPTI_DRIVER_TRACE_CBID_cuMemMap,
                                       CUPTI_DRIVER_TRACE_CBID_cuMemUnmap,
                                       CUPTI_DRIVER_TRACE_CBID_cuMemRetainAllocationHandle};

// Keeps a handle, used as an address, apart from every real address.
constexpr uint64_t kHandleMark = 1ull << 62;

}  // namespace

void VirtualMemory::watch() {
  for (const auto id : kCalls) subscriber.enable_callback(CUPTI_CB_DOMAIN_DRIVER_API, id);
}

void VirtualMemory::on_call(Stream& stream, CUpti_CallbackId id, const CUpti_CallbackData& call) {
  if (std::find(std::begin(kCalls), std::end(kCalls), id) == std::end(kCalls)) return;
  if (*static_cast<const CUresult*>(call.functionReturnValue) != CUDA_SUCCESS) return;
  const uint64_t now = subscriber.timestamp_ns();
  const std::lock_guard lock(mutex_);
  if (id == CUPTI_DRIVER_TRACE_CBID_cuMemCreate) {
    const auto& params = *static_cast<const cuMemCreate_params*>(call.functionParams);
    const bool on_device = params.prop->location.type == CU_MEM_LOCATION_TYPE_DEVICE;
    const Memory row{now,
                     *params.handle | kHandleMark,
                     params.size,
                     on_device ? params.prop->location.id : kUnknown,
                     0,
                     stream.intern(on_device ? "device" : "pinned"),
                     0};
    blocks_[*params.handle] = {row, 1};
    stream.add(row);
  } else if (id == CUPTI_DRIVER_TRACE_CBID_cuMemRelease) {
    release(stream, static_cast<const cuMemRelease_params*>(call.functionParams)->handle, now);
  } else if (id == CUPTI_DRIVER_TRACE_CBID_cuMemMap) {
    const auto& params = *static_cast<const cuMemMap_params*>(call.functionParams);
    mappings_[params.ptr] = params.handle;
    retain(params.handle);
  } else if (id == CUPTI_DRIVER_TRACE_CBID_cuMemUnmap) {
    const auto& params = *static_cast<const cuMemUnmap_params*>(call.functionParams);
    const auto end = mappings_.lower_bound(params.ptr + params.size);
    for (auto mapping = mappings_.lower_bound(params.ptr); mapping != end;
         mapping = mappings_.erase(mapping)) {
      release(stream, mapping->second, now);
    }
  } else {
    retain(*static_cast<const cuMemRetainAllocationHandle_params*>(call.functionParams)->handle);
  }
}

// An unknown handle was imported: the process that made it counts it.
void VirtualMemory::retain(CUmemGenericAllocationHandle handle) {
  if (const auto block = blocks_.find(handle); block != blocks_.end()) block->second.references++;
}

void VirtualMemory::release(Stream& stream, CUmemGenericAllocationHandle handle, uint64_t time_ns) {
  const auto block = blocks_.find(handle);
  if (block == blocks_.end() || --block->second.references > 0) return;
  Memory row = block->second.row;
  row.time_ns = time_ns;
  row.kind = 0;
  stream.add(row);
  blocks_.erase(block);
}

}  // namespace gputime::cuda
