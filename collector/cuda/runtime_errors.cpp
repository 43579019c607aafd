#include "cuda/runtime_errors.h"

#include "cuda/subscriber.h"
#include "cuda/traced.h"

namespace gputime::cuda {

void RuntimeErrors::watch() {
  for_each_call(vendor.cuptiGetCallbackName, [&](auto domain, auto id, const char* name) {
    if (domain == CUPTI_CB_DOMAIN_RUNTIME_API && is_launch(name)) calls_.push_back(id);
  });
  record_calls(true);
}

void RuntimeErrors::relax() {
  State expected = kUndecided;
  if (!state_.compare_exchange_strong(expected, kRelaxed)) return;
  record_calls(false);
  if (state_ == kInsisted) record_calls(true);  // another thread, meanwhile
}

void RuntimeErrors::insist() {
  if (state_.exchange(kInsisted) == kRelaxed) record_calls(true);
}

void RuntimeErrors::record_calls(bool on) {
  for (const auto id : calls_) subscriber.record_calls(CUPTI_CB_DOMAIN_RUNTIME_API, id, on);
}

}  // namespace gputime::cuda
