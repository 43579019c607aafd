// Which records are asked of CUPTI. benchmarks/floor.cpp asks for the same.
#pragma once

#include <cupti.h>

#include <algorithm>
#include <cstring>
#include <iterator>

namespace gputime::cuda {

constexpr CUpti_ActivityKind kTracedKinds[] = {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
                                               CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_KIND_MEMCPY2,
                                               CUPTI_ACTIVITY_KIND_MEMSET, CUPTI_ACTIVITY_KIND_MEMORY2};

// Calls with these words only read state. They are 94% of the calls in a PyTorch step, and tracing one
// costs more than making it.
constexpr const char* kChatty[] = {"Get",  "Query",      "IsCapturing", "Peek",     "PushC",
                                   "PopC", "SetCurrent", "Occupancy",   "Exchange", "ChannelDesc"};

// Above the headers' own count, for the calls that newer CUPTIs add.
constexpr CUpti_CallbackId kMostCalls = 2048;

template <class Visit>
void for_each_call(decltype(&cuptiGetCallbackName) get_name, Visit visit) {
  for (const auto domain : {CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_CB_DOMAIN_RUNTIME_API}) {
    for (CUpti_CallbackId id = 1; id < kMostCalls; id++) {
      const char* name = nullptr;
      if (get_name(domain, id, &name) == CUPTI_SUCCESS && name) visit(domain, id, name);
    }
  }
}

inline bool is_chatty(const char* call) {
  return std::any_of(std::begin(kChatty), std::end(kChatty),
                     [call](const char* word) { return strstr(call, word); });
}

inline bool is_launch(const char* call) {
  return (strstr(call, "LaunchKernel") || strstr(call, "LaunchCooperativeKernel")) &&
         !strstr(call, "MultiDevice");
}

}  // namespace gputime::cuda
