#include "cuda/detach.h"

#include <unistd.h>

#include <atomic>

#include "cuda/buffer_pool.h"
#include "cuda/records.h"
#include "cuda/subscriber.h"

namespace gputime::cuda {
namespace {

// A thread that calls less often than this is most unlikely to be in the driver at the wrong microsecond.
constexpr useconds_t kListenUs = 10'000;
constexpr uint64_t kGentleFlushNs = 1'000'000'000;
// These have no records, and threads poll with them.
constexpr CUpti_CallbackId kPolls[] = {CUPTI_DRIVER_TRACE_CBID_cuEventQuery,
                                       CUPTI_DRIVER_TRACE_CBID_cuStreamQuery,
                                       CUPTI_DRIVER_TRACE_CBID_cuStreamQuery_ptsz};

std::atomic<bool> listening{false}, heard{false}, finalizing{false};

}  // namespace

bool other_threads_make_calls() {
  for (const auto id : kPolls) subscriber.enable_callback(CUPTI_CB_DOMAIN_DRIVER_API, id, false);
  vendor.cuptiActivityFlushAll(0);
  heard = false;
  listening = true;
  usleep(kListenUs);
  vendor.cuptiActivityFlushAll(0);
  listening = false;
  for (const auto id : kPolls) subscriber.disable_callback(CUPTI_CB_DOMAIN_DRIVER_API, id);
  return heard || holds_buffers();  // a call that is under way holds one
}

bool flush_gently() {
  const uint64_t start_ns = now_ns();
  for (; holds_buffers(start_ns) && now_ns() - start_ns < kGentleFlushNs; usleep(100))
    vendor.cuptiActivityFlushAll(0);
  return !holds_buffers(start_ns);
}

void finalize() {
  subscriber.enable_callback(CUPTI_CB_DOMAIN_DRIVER_API, kCanary);
  finalizing = true;
  call_canary();
}

void overhear(CUpti_CallbackId id, const CUpti_CallbackData* call) {
  if (listening.load(std::memory_order_relaxed)) heard = true;
  if (id == kCanary && call->callbackSite == CUPTI_API_EXIT && finalizing.exchange(false))
    subscriber.finalize();
}

}  // namespace gputime::cuda
