#include "cuda/subscriber.h"

#include "cuda/buffer_pool.h"
#include "stream/stream.h"

namespace gputime::cuda {

Subscriber subscriber;

void Subscriber::subscribe(CUpti_CallbackFunc on_callback, RecordHandler on_record) {
  if (subscribed_) return;
  on_record_ = on_record;
  forget_lent_buffers();
  newer_ = vendor.cuptiGetTimestamp_v2 != nullptr;  // the last of the newer calls to appear
  CUpti_SubscriberParams params{};
  params.structSize = CUpti_SubscriberParams_STRUCT_SIZE;
  params.subscriberName = "gputime";
  vendor.check(newer_ ? vendor.cuptiSubscribe_v2(&handle_, on_callback, nullptr, &params)
                      : vendor.cuptiSubscribe(&handle_, on_callback, nullptr),
               "start");
  subscribed_ = true;
  // CUPTI's clock is this one, except under WSL, and each launch reads it twice.
  const uint64_t before_ns = now_ns(CLOCK_REALTIME), time_ns = timestamp_ns();
  on_realtime_clock_ = before_ns <= time_ns && time_ns <= now_ns(CLOCK_REALTIME);
  set_flag(CUPTI_ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER);
  set_flag(CUPTI_ACTIVITY_ATTR_PER_THREAD_ACTIVITY_BUFFER);

  const auto give = [](uint8_t** buffer, size_t* size, size_t* most, CUpti_BufferCallbackRequestInfo*) {
    lend_buffer(buffer, size, most);
  };
  const auto take = [](uint8_t* buffer, size_t size, size_t valid, CUpti_BufferCallbackCompleteInfo*) {
    subscriber.read_and_return(buffer, size, valid);
  };
  const auto take_old = [](CUcontext, uint32_t, uint8_t* buffer, size_t size, size_t valid) {
    subscriber.read_and_return(buffer, size, valid);
  };
  vendor.check(newer_ ? vendor.cuptiActivityRegisterCallbacks_v2(handle_, give, take)
                      : vendor.cuptiActivityRegisterCallbacks(lend_buffer, take_old),
               "take buffers");
}

void Subscriber::finalize() {
  forget();
  vendor.cuptiFinalize();
}

void Subscriber::set_flag(CUpti_ActivityAttribute flag) const {
  uint8_t on = 1;
  size_t size = sizeof on;
  vendor.check(newer_ ? vendor.cuptiActivitySetAttribute_v2(handle_, flag, &size, &on)
                      : vendor.cuptiActivitySetAttribute(flag, &size, &on),
               "set up its buffers");
}

void Subscriber::read_and_return(uint8_t* buffer, size_t size, size_t valid_bytes) const {
  CUpti_Activity* record = nullptr;
  while (valid_bytes > 0 &&
         (newer_ ? vendor.cuptiActivityGetNextRecord_v2(handle_, buffer, valid_bytes, &record)
                 : vendor.cuptiActivityGetNextRecord(buffer, valid_bytes, &record)) == CUPTI_SUCCESS) {
    on_record_(*record);
  }
  return_buffer(buffer, size);
}

void Subscriber::enable(CUpti_ActivityKind kind) const {
  vendor.check(
      newer_ ? vendor.cuptiActivityEnable_v2(handle_, kind, nullptr) : vendor.cuptiActivityEnable(kind),
      "trace");
}

void Subscriber::disable(CUpti_ActivityKind kind) const {
  vendor.check(
      newer_ ? vendor.cuptiActivityDisable_v2(handle_, kind, nullptr) : vendor.cuptiActivityDisable(kind),
      "stop tracing");
}

void Subscriber::record_calls(CUpti_CallbackDomain domain, CUpti_CallbackId id, bool on) const {
  const bool driver = domain == CUPTI_CB_DOMAIN_DRIVER_API;
  const auto enable =
      driver ? vendor.cuptiActivityEnableDriverApi_v2 : vendor.cuptiActivityEnableRuntimeApi_v2;
  const auto enable_old = driver ? vendor.cuptiActivityEnableDriverApi : vendor.cuptiActivityEnableRuntimeApi;
  newer_ ? enable(handle_, id, on) : enable_old(id, on);  // a call that this version cannot trace is refused
}

void Subscriber::enable_callback(CUpti_CallbackDomain domain, CUpti_CallbackId id, bool needed) const {
  const CUptiResult result = vendor.cuptiEnableCallback(1, handle_, domain, id);
  if (needed) vendor.check(result, "watch a call");
}

void Subscriber::disable_callback(CUpti_CallbackDomain domain, CUpti_CallbackId id) const {
  vendor.cuptiEnableCallback(0, handle_, domain, id);
}

void Subscriber::disable_callbacks() const { vendor.cuptiEnableAllDomains(0, handle_); }

uint64_t Subscriber::timestamp_ns() const {
  if (on_realtime_clock_) return now_ns(CLOCK_REALTIME);
  uint64_t time = 0;
  newer_ ? vendor.cuptiGetTimestamp_v2(handle_, &time) : vendor.cuptiGetTimestamp(&time);
  return time;
}

size_t Subscriber::take_dropped() const {
  size_t dropped = 0;
  newer_ ? vendor.cuptiActivityGetNumDroppedRecords_v2(handle_, nullptr, 0, &dropped)
         : vendor.cuptiActivityGetNumDroppedRecords(nullptr, 0, &dropped);
  return dropped;
}

}  // namespace gputime::cuda
