#include "cuda/buffer_pool.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <map>

#include "stream/stream.h"

namespace gputime::cuda {
namespace {

// CUPTI keeps a buffer while any kernel in it is unfinished, so a kill loses a buffer: keep it small.
// But 32 KiB buffers made graph nodes 40 to 80% slower than 256 KiB ones on an H100, so a program that
// fills them quickly, and thereby soon releases them, may use the whole.
constexpr size_t kSmallBytes = 32 << 10, kWholeBytes = 256 << 10;
constexpr uint64_t kQuickFillNs = 25'000'000;

std::atomic<uint8_t*> spare[64];
struct Loans {
  std::mutex mutex;
  std::map<const uint8_t*, uint64_t> since_ns;
}& loans = *new Loans;

}  // namespace

void lend_buffer(uint8_t** buffer, size_t* size, size_t* most_records) {
  *buffer = nullptr;
  for (auto& slot : spare) {
    if (slot.load(std::memory_order_relaxed) && (*buffer = slot.exchange(nullptr))) break;
  }
  if (!*buffer) *buffer = static_cast<uint8_t*>(calloc(kWholeBytes, 1));

  static std::atomic<uint64_t> last_request_ns{0};
  const uint64_t now = now_ns();
  *size = !*buffer ? 0 : now - last_request_ns.exchange(now) < kQuickFillNs ? kWholeBytes : kSmallBytes;
  *most_records = 0;
  const std::lock_guard lock(loans.mutex);
  if (*buffer) loans.since_ns[*buffer] = now;
}

void return_buffer(uint8_t* buffer, size_t size) {
  if (!buffer) return;
  {
    const std::lock_guard lock(loans.mutex);
    loans.since_ns.erase(buffer);
  }
  memset(buffer, 0, size);
  for (auto& slot : spare) {
    uint8_t* empty = nullptr;
    if (slot.compare_exchange_strong(empty, buffer)) return;
  }
  free(buffer);
}

bool holds_buffers(uint64_t lent_before_ns) {
  const std::lock_guard lock(loans.mutex);
  return std::any_of(loans.since_ns.begin(), loans.since_ns.end(),
                     [&](auto& loan) { return loan.second < lent_before_ns; });
}

void forget_lent_buffers() {
  const std::lock_guard lock(loans.mutex);
  loans.since_ns.clear();
}

}  // namespace gputime::cuda
