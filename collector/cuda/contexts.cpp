#include "cuda/contexts.h"

#include <utility>

#include "cuda/subscriber.h"

namespace gputime::cuda {

std::optional<Context> row_for(CUcontext context) {
  uint32_t device = 0, id = 0;
  if (vendor.cuptiGetDeviceId(context, &device) != CUPTI_SUCCESS) return {};
  vendor.cuptiGetContextId(context, &id);
  return Context{id, int32_t(device)};
}

std::vector<CUcontext> present_contexts() {
  std::vector<CUcontext> contexts;
  CUcontext context = nullptr;
  if (vendor.cuCtxGetCurrent(&context) == CUDA_SUCCESS && context) contexts.push_back(context);
  int devices = 0;
  vendor.cuDeviceGetCount(&devices);
  for (CUdevice device = 0; device < devices; device++) {
    unsigned flags = 0;
    int active = 0;
    vendor.cuDevicePrimaryCtxGetState(device, &flags, &active);
    if (!active || vendor.cuDevicePrimaryCtxRetain(&context, device) != CUDA_SUCCESS) continue;
    contexts.push_back(context);
    vendor.cuDevicePrimaryCtxRelease_v2(device);
  }
  return contexts;
}

std::optional<int> Contexts::add(CUcontext context) {
  const std::optional<Context> row = row_for(context);
  if (const std::lock_guard lock(mutex_); !row || !met_.try_emplace(context).second) return {};
  had_any_ = true;
  stream_.add(describe_device(stream_, row->device));
  stream_.add(*row);
  return int(row->device);
}

void Contexts::remove(CUcontext context) {
  // CUPTI has no release records for what a context takes with it.
  if (const std::optional<Context> row = row_for(context); row && row->id)
    stream_.add(Memory{subscriber.timestamp_ns(), 0, 0, row->device, row->id, 0, 0});
  const std::lock_guard lock(mutex_);
  met_.erase(context);
}

bool Contexts::have_drained() {
  const std::lock_guard lock(mutex_);
  for (auto entry = met_.begin(); entry != met_.end();) {
    auto& [context, mark] = *entry;
    vendor.cuCtxSetCurrent(context);  // on a thread of ours
    if (!mark) mark.emplace(context);
    entry = mark->reached() ? met_.erase(entry) : std::next(entry);
  }
  return met_.empty();
}

bool Contexts::met_last(CUcontext context) const {
  thread_local std::pair<const Contexts*, CUcontext> last;
  const std::pair asked(this, context);
  return std::exchange(last, asked) == asked;
}

}  // namespace gputime::cuda
