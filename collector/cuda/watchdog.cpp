#include "cuda/watchdog.h"

#include <unistd.h>

#include "counters/patience.h"
#include "counters/perfworks.h"
#include "stream/thread.h"

namespace gputime::cuda {
namespace {

constexpr uint64_t kSecondNs = 1'000'000'000;

}  // namespace

Watchdog::Watchdog(Stream& stream) : stream_(stream) { start_thread<&Watchdog::keep_watching>(this); }

void Watchdog::watch(const char* awaited, const std::string& kernel) {
  const std::lock_guard lock(mutex_);
  awaited_ = awaited;
  kernel_ = kernel;
  since_ns_ = now_ns();
}

void Watchdog::rest() {
  const std::lock_guard lock(mutex_);
  awaited_ = nullptr;
}

void Watchdog::keep_watching() {
  stream_.guarded([] { counters::perfworks(); });  // while the program makes its context
  for (; !retired_; sleep(1)) {
    stream_.guarded([&] {
      std::unique_lock lock(mutex_);
      const char* awaited = awaited_;
      const uint64_t waited_ns = now_ns() - since_ns_;
      const std::string kernel = kernel_;
      lock.unlock();
      try {
        if (awaited && waited_ns > kSecondNs) counters::require_patience(awaited, kernel, waited_ns);
      } catch (const std::runtime_error&) {
        kill(getpid(), SIGKILL);
      }
    });
  }
}

}  // namespace gputime::cuda
