#include "opencl/buffers.h"

namespace gputime::opencl {

void Buffers::add(const void* buffer, uint64_t bytes, int32_t device, const char* kind) {
  const std::lock_guard lock(mutex_);
  references_[buffer] = 1;
  stream_.add(
      Memory{now_ns(), reinterpret_cast<uintptr_t>(buffer), bytes, device, 0, stream_.intern(kind), 0});
}

void Buffers::retain(const void* buffer) {
  const std::lock_guard lock(mutex_);
  if (const auto held = references_.find(buffer); held != references_.end()) held->second++;
}

void Buffers::release(const void* buffer) {
  const std::lock_guard lock(mutex_);
  const auto held = references_.find(buffer);
  if (held == references_.end() || --held->second > 0) return;
  references_.erase(held);
  stream_.add(Memory{now_ns(), reinterpret_cast<uintptr_t>(buffer), 0, kUnknown, 0, 0, 0});
}

void Buffers::map(const void* start, uint64_t bytes, bool pinned) {
  const std::lock_guard lock(mutex_);
  mappings_.emplace(reinterpret_cast<uintptr_t>(start), Mapping{bytes, pinned});
}

uint64_t Buffers::unmap(const void* start) {
  const std::lock_guard lock(mutex_);
  const auto mapping = mappings_.extract(reinterpret_cast<uintptr_t>(start));
  return mapping ? mapping.mapped().bytes : 0;
}

bool Buffers::is_pinned(const void* address) {
  const auto at = reinterpret_cast<uintptr_t>(address);
  const std::lock_guard lock(mutex_);
  auto mapping = mappings_.upper_bound(at);
  if (mapping == mappings_.begin()) return false;
  --mapping;
  return mapping->second.pinned && at - mapping->first < mapping->second.bytes;
}

}  // namespace gputime::opencl
