#include "cuda/record_switch.h"

#include <utility>

#include "cuda/records.h"

namespace gputime::cuda {
namespace {

constexpr uint64_t kMarginNs = 300'000'000;

}  // namespace

void RecordSwitch::begin(bool late) {
  const std::lock_guard lock(mutex_);
  set(true);
  record_calls(true, late_ = late);
}

void RecordSwitch::set(bool on) {
  if (on) needed_ns_ = now_ns();
  if (std::exchange(on_, on) != on) record_work(on);
}

void RecordSwitch::set_paused(bool paused) {
  const std::lock_guard lock(mutex_);
  if (!paused && !recording_.is_over()) set(true);
  recording_.set_paused(paused);
}

void RecordSwitch::follow() {
  const std::lock_guard lock(mutex_);
  if (recording_.is_on(kMarginNs)) set(true);
  // The instruments of the other depths turn records on and off themselves.
  if (recording_.is_over() || recording_.depth != Depth::kDefault) return;
  if (now_ns() - needed_ns_ >= kMarginNs) set(false);
}

void RecordSwitch::end_work() {
  const std::lock_guard lock(mutex_);
  set(false);
}

void RecordSwitch::end_calls() {
  if (!std::exchange(calls_ended_, true)) record_calls(false, late_);
}

}  // namespace gputime::cuda
