// A CUPTI that is as strict as the real one, built against the headers of either carried version.
// It delivers only what was enabled, holds back buffers with unfinished work, and aborts on misuse.
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>
#include <set>
#include <utility>
#include <vector>

#include "tool.h"

using fake::require;

namespace {

struct Buffer {
  uint8_t* bytes;
  size_t size, used = 0;
  std::vector<std::pair<size_t, uint64_t>> unfinished{};  // offset and time of completion
};

struct State {
  std::recursive_mutex mutex;
  CUpti_CallbackFunc callback = nullptr;
  bool newer = false, zeroed = false, started = false, traced_kernels = false, stopped_calls = false,
       late = false, spoilt = false;
  std::atomic<bool> callbacks[CUPTI_CB_DOMAIN_SIZE][2048] = {};
  std::set<int> kinds;
  std::set<uint32_t> calls;
  CUpti_BuffersCallbackRequestFunc request = nullptr;
  CUpti_BuffersCallbackCompleteFunc complete = nullptr;
  std::vector<Buffer> buffers;
  size_t dropped = 0;
}& state = *new State;

// A call that has a name, but that this driver lacks.
constexpr uint32_t kRefused = 2000;
thread_local bool in_callback = false;
const auto kHandle = reinterpret_cast<CUpti_SubscriberHandle>(&state);

size_t size_of(CUpti_ActivityKind kind) {
  switch (kind) {
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL:
      return sizeof(KernelRecord);
    case CUPTI_ACTIVITY_KIND_MEMCPY:
      return sizeof(CopyRecord);
    case CUPTI_ACTIVITY_KIND_MEMSET:
      return sizeof(MemsetRecord);
    case CUPTI_ACTIVITY_KIND_MEMORY2:
      return sizeof(CUpti_ActivityMemory4);
    default:
      return sizeof(CUpti_ActivityAPI);
  }
}

// Kernels, copies and memsets all keep their times at this place.
void erase_times(uint8_t* record) { memset(record + offsetof(KernelRecord, start), 0, 16); }

void deliver(bool forced, size_t spared) {
  for (size_t i = 0; i + spared < state.buffers.size();) {
    Buffer& buffer = state.buffers[i];
    bool held = false;
    const uint64_t now = fake::now_ns();
    for (const auto& [offset, done_ns] : buffer.unfinished) {
      if (done_ns > now && forced) erase_times(buffer.bytes + offset);
      held |= done_ns > now && !forced;
    }
    if (held) {
      i++;
      continue;
    }
    in_callback = true;
    state.complete(nullptr, 0, buffer.bytes, buffer.size, buffer.used);
    in_callback = false;
    state.buffers.erase(state.buffers.begin() + i);
  }
}

CUptiResult set_attribute(CUpti_ActivityAttribute attribute, size_t* size, void* value) {
  require(!state.started, "attributes must be set before anything is enabled");
  if (*size != 1) return CUPTI_ERROR_PARAMETER_SIZE_NOT_SUFFICIENT;
  if (attribute == CUPTI_ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER)
    state.zeroed = *static_cast<uint8_t*>(value);
  return CUPTI_SUCCESS;
}

template <class Set, class Item>
CUptiResult enable(Set& set, Item item, bool on = true) {
  const std::lock_guard lock(state.mutex);
  if (!state.request) return CUPTI_ERROR_NOT_INITIALIZED;
  if constexpr (std::is_same_v<Item, CUpti_ActivityKind>) {
    if (on && fake::can_sample()) return CUPTI_ERROR_NOT_COMPATIBLE;
  } else {
    require(!on || !state.stopped_calls, "calls that are turned on again all get one correlation id");
    state.stopped_calls |= !on;
  }
  state.started = true;
  state.traced_kernels |=
      std::is_same_v<Item, CUpti_ActivityKind> && int(item) == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;
  on ? (void)set.insert(item) : (void)set.erase(item);
  return CUPTI_SUCCESS;
}

CUptiResult next_record(uint8_t* buffer, size_t valid, CUpti_Activity** record) {
  uint8_t* next = *record ? reinterpret_cast<uint8_t*>(*record) + size_of((*record)->kind) : buffer;
  if (next >= buffer + valid) return CUPTI_ERROR_MAX_LIMIT_REACHED;
  *record = reinterpret_cast<CUpti_Activity*>(next);
  return CUPTI_SUCCESS;
}

CUptiResult take_dropped(size_t* dropped) {
  const std::lock_guard lock(state.mutex);
  *dropped = state.dropped;
  state.dropped = 0;
  return CUPTI_SUCCESS;
}

}  // namespace

void fake::add_record(const void* record, size_t size, uint64_t done_ns) {
  const std::lock_guard lock(state.mutex);
  const CUpti_ActivityKind kind = static_cast<const CUpti_Activity*>(record)->kind;
  if (kind != CUPTI_ACTIVITY_KIND_DRIVER && kind != CUPTI_ACTIVITY_KIND_RUNTIME && !state.kinds.count(kind))
    return;
  if (state.buffers.empty() || state.buffers.back().used + size > state.buffers.back().size) {
    Buffer fresh{nullptr, 0};
    size_t most_records = 0;
    state.request(&fresh.bytes, &fresh.size, &most_records);
    require(fresh.bytes && fresh.size >= size && reinterpret_cast<uintptr_t>(fresh.bytes) % 8 == 0,
            "a buffer was refused");
    require(!state.zeroed || (!fresh.bytes[0] && !memcmp(fresh.bytes, fresh.bytes + 1, fresh.size - 1)),
            "a buffer is not zeroed");
    state.buffers.push_back(fresh);
    deliver(false, 1);
  }
  Buffer& buffer = state.buffers.back();
  memcpy(buffer.bytes + buffer.used, record, size);
  if (done_ns) buffer.unfinished.emplace_back(buffer.used, done_ns);
  buffer.used += size;
}

bool fake::traces(CUpti_ActivityKind kind) {
  const std::lock_guard lock(state.mutex);
  return state.kinds.count(kind);
}
bool fake::has_traced_kernels() { return state.traced_kernels; }
bool fake::traces_call(CUpti_CallbackId id) {
  const std::lock_guard lock(state.mutex);
  if (state.kinds.count(id < kRuntimeCalls ? CUPTI_ACTIVITY_KIND_DRIVER : CUPTI_ACTIVITY_KIND_RUNTIME))
    return true;
  return state.calls.count(id) && (state.newer || !state.late);
}

void fake::call_back(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void* data) {
  if (!state.callbacks[domain][id]) return;
  in_callback = domain != CUPTI_CB_DOMAIN_DRIVER_API;
  state.callback(nullptr, domain, id, data);
  in_callback = false;
}

void fake::wipe_times() {
  const std::lock_guard lock(state.mutex);
  for (Buffer& buffer : state.buffers) {
    for (auto& record : buffer.unfinished) record.second = UINT64_MAX;
  }
}

// Once the newer interface has a subscriber, the older one refuses, as in CUPTI 13.4.
#define OLDER(call) state.newer ? CUPTI_ERROR_NOT_COMPATIBLE : (call)
#define NEWER(call) subscriber == kHandle&& state.newer ? (call) : CUPTI_ERROR_INVALID_PARAMETER

extern "C" {

// For a program that asks CUPTI for records itself.
void fakeGiveBuffer(uint8_t** buffer, size_t* size, size_t*) {
  *buffer = static_cast<uint8_t*>(calloc(*size = 1 << 16, 1));
}

void fakeDropRecords(size_t count) {
  const std::lock_guard lock(state.mutex);
  state.dropped += count;
}

CUptiResult cuptiGetVersion(uint32_t* version) { return *version = CUPTI_API_VERSION, CUPTI_SUCCESS; }
CUptiResult cuptiGetResultString(CUptiResult result, const char** text) {
  *text = result == CUPTI_ERROR_HARDWARE_BUSY             ? "CUPTI_ERROR_HARDWARE_BUSY"
          : result == CUPTI_ERROR_INSUFFICIENT_PRIVILEGES ? "CUPTI_ERROR_INSUFFICIENT_PRIVILEGES"
                                                          : "CUPTI_ERROR_UNKNOWN";
  return CUPTI_SUCCESS;
}
CUptiResult cuptiGetDeviceId(CUcontext context, uint32_t* id) {
  return *id = reinterpret_cast<uint32_t*>(context)[0], CUPTI_SUCCESS;
}
CUptiResult cuptiGetContextId(CUcontext context, uint32_t* id) {
  return *id = reinterpret_cast<uint32_t*>(context)[1], CUPTI_SUCCESS;
}
CUptiResult cuptiGetStreamIdEx(CUcontext, CUstream stream, uint8_t, uint32_t* id) {
  return *id = 7 + reinterpret_cast<uintptr_t>(stream), CUPTI_SUCCESS;
}
CUptiResult cuptiGetTimestamp(uint64_t* time) { return OLDER((*time = fake::now_ns(), CUPTI_SUCCESS)); }

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t id, const char** name) {
#define NAMED(call)                       \
  {                                       \
    CUPTI_DRIVER_TRACE_CBID_##call, #call \
  }
  static const auto& names =
      *new std::map<uint32_t, const char*>{NAMED(cuLaunchKernel),      NAMED(cuLaunchKernelEx_ptsz),
                                           NAMED(cuGraphLaunch),       NAMED(cuStreamBeginCapture_v2),
                                           NAMED(cuStreamEndCapture),  {kRefused, "cuStreamEndCaptureToCig"},
                                           NAMED(cuCtxSynchronize),    NAMED(cuMemAlloc_v2),
                                           NAMED(cuMemFree_v2),        NAMED(cuMemcpyHtoD_v2),
                                           NAMED(cuMemcpyDtoH_v2),     NAMED(cuMemsetD8_v2),
                                           NAMED(cuDeviceTotalMem_v2), NAMED(cuModuleGetFunction),
                                           NAMED(cuMemCreate),         NAMED(cuMemMap),
                                           NAMED(cuLibraryGetKernel),  NAMED(cuLibraryGetModule),
                                           NAMED(cuMemSetAccess),      NAMED(cuMemUnmap),
                                           NAMED(cuMemRelease)};
  if (domain == CUPTI_CB_DOMAIN_RUNTIME_API && id == CUPTI_RUNTIME_TRACE_CBID_cudaLaunchKernel_v7000)
    return *name = "cudaLaunchKernel_v7000", CUPTI_SUCCESS;
  if (domain != CUPTI_CB_DOMAIN_DRIVER_API || !names.count(id)) return CUPTI_ERROR_INVALID_PARAMETER;
  return *name = names.at(id), CUPTI_SUCCESS;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle* subscriber, CUpti_CallbackFunc callback, void*) {
  if (state.callback) return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  state.callback = callback;
  state.late = fake::is_initialised();
  return *subscriber = kHandle, CUPTI_SUCCESS;
}

CUptiResult cuptiEnableCallback(uint32_t on, CUpti_SubscriberHandle subscriber, CUpti_CallbackDomain domain,
                                CUpti_CallbackId id) {
  require(domain != CUPTI_CB_DOMAIN_RUNTIME_API, "callbacks of the runtime crash programs of CUDA 12.4");
  if (subscriber != kHandle || id == kRefused) return CUPTI_ERROR_INVALID_PARAMETER;
  return state.callbacks[domain][id] = on, CUPTI_SUCCESS;
}

CUptiResult cuptiEnableAllDomains(uint32_t on, CUpti_SubscriberHandle subscriber) {
  require(!on && subscriber == kHandle, "callbacks of the runtime crash programs of CUDA 12.4");
  for (auto& domain : state.callbacks) std::fill(std::begin(domain), std::end(domain), false);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityFlushAll(uint32_t flag) {
  require(!in_callback, "a flush from this callback would deadlock");
  const bool spoils = CUPTI_API_VERSION < 130400 && flag != 0 && fake::another_thread_is_busy();
  const std::lock_guard lock(state.mutex);
  require(!std::exchange(state.spoilt, spoils),
          "a forced flush beside other threads' calls hangs later graphs");
  if (!state.request) return CUPTI_ERROR_INVALID_OPERATION;
  return deliver(flag == CUPTI_ACTIVITY_FLAG_FLUSH_FORCED, 0), CUPTI_SUCCESS;
}

CUptiResult cuptiFinalize() {
  require(!fake::another_thread_is_busy(), "cuptiFinalize crashes threads that are in the driver");
  cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
  const std::lock_guard lock(state.mutex);
  state.callback = nullptr;
  state.started = state.stopped_calls = false;
  state.kinds.clear();
  state.calls.clear();
  return cuptiEnableAllDomains(0, kHandle);
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request,
                                           CUpti_BuffersCallbackCompleteFunc complete) {
  const std::lock_guard lock(state.mutex);
  return OLDER((state.request = request, state.complete = complete, CUPTI_SUCCESS));
}
CUptiResult cuptiActivitySetAttribute(CUpti_ActivityAttribute attribute, size_t* size, void* value) {
  return OLDER(set_attribute(attribute, size, value));
}
CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) { return OLDER(enable(state.kinds, kind)); }
CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) { return OLDER(enable(state.kinds, kind, false)); }
CUptiResult cuptiActivityEnableDriverApi(CUpti_CallbackId id, uint8_t on) {
  return OLDER(enable(state.calls, id, on));
}
CUptiResult cuptiActivityEnableRuntimeApi(CUpti_CallbackId id, uint8_t on) {
  return OLDER(enable(state.calls, fake::kRuntimeCalls + id, on));
}
CUptiResult cuptiActivityGetNextRecord(uint8_t* buffer, size_t valid, CUpti_Activity** record) {
  return OLDER(next_record(buffer, valid, record));
}
CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext, uint32_t, size_t* dropped) {
  return OLDER(take_dropped(dropped));
}

#if CUPTI_API_VERSION >= 130400
CUptiResult cuptiSubscribe_v2(CUpti_SubscriberHandle* subscriber, CUpti_CallbackFunc callback, void* data,
                              CUpti_SubscriberParams* params) {
  if (params && params->structSize != CUpti_SubscriberParams_STRUCT_SIZE)
    return CUPTI_ERROR_INVALID_PARAMETER;
  const CUptiResult result = cuptiSubscribe(subscriber, callback, data);
  state.newer |= result == CUPTI_SUCCESS;
  return result;
}

CUptiResult cuptiActivityRegisterCallbacks_v2(CUpti_SubscriberHandle subscriber,
                                              CUpti_BuffersCallbackRequestFunc_v2 request,
                                              CUpti_BuffersCallbackCompleteFunc_v2 complete) {
  static const auto requester = request;
  static const auto completer = complete;
  state.request = [](uint8_t** buffer, size_t* size, size_t* most) {
    requester(buffer, size, most, nullptr);
  };
  state.complete = [](CUcontext, uint32_t, uint8_t* buffer, size_t size, size_t valid) {
    completer(buffer, size, valid, nullptr);
  };
  return NEWER(CUPTI_SUCCESS);
}
CUptiResult cuptiGetTimestamp_v2(CUpti_SubscriberHandle subscriber, uint64_t* time) {
  return NEWER((*time = fake::now_ns(), CUPTI_SUCCESS));
}
CUptiResult cuptiActivitySetAttribute_v2(CUpti_SubscriberHandle subscriber, CUpti_ActivityAttribute attribute,
                                         size_t* size, void* value) {
  return NEWER(set_attribute(attribute, size, value));
}
CUptiResult cuptiActivityEnable_v2(CUpti_SubscriberHandle subscriber, CUpti_ActivityKind kind,
                                   CUpti_ActivityConfig*) {
  return NEWER(enable(state.kinds, kind));
}
CUptiResult cuptiActivityDisable_v2(CUpti_SubscriberHandle subscriber, CUpti_ActivityKind kind,
                                    CUpti_ActivityConfig*) {
  return NEWER(enable(state.kinds, kind, false));
}
CUptiResult cuptiActivityEnableDriverApi_v2(CUpti_SubscriberHandle subscriber, CUpti_CallbackId id,
                                            uint8_t on) {
  return NEWER(enable(state.calls, id, on));
}
CUptiResult cuptiActivityEnableRuntimeApi_v2(CUpti_SubscriberHandle subscriber, CUpti_CallbackId id,
                                             uint8_t on) {
  return NEWER(enable(state.calls, fake::kRuntimeCalls + id, on));
}
CUptiResult cuptiActivityGetNextRecord_v2(CUpti_SubscriberHandle subscriber, uint8_t* buffer, size_t valid,
                                          CUpti_Activity** record) {
  return NEWER(next_record(buffer, valid, record));
}
CUptiResult cuptiActivityGetNumDroppedRecords_v2(CUpti_SubscriberHandle subscriber, CUcontext, uint32_t,
                                                 size_t* dropped) {
  return NEWER(take_dropped(dropped));
}
#endif
}
