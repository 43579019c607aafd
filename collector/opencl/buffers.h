// The program's buffers, images and mapped ranges, for as long as it holds them.
#pragma once

#include <map>

#include "stream/stream.h"

namespace gputime::opencl {

// References are counted here because a driver's own count includes the events that we hold.
class Buffers {
 public:
  explicit Buffers(Stream& stream) : stream_(stream) {}

  void add(const void* buffer, uint64_t bytes, int32_t device, const char* kind);
  void retain(const void* buffer);
  void release(const void* buffer);

  void map(const void* start, uint64_t bytes, bool pinned);
  // The size of the range that ends.
  uint64_t unmap(const void* start);
  bool is_pinned(const void* address);

 private:
  struct Mapping {
    uint64_t bytes;
    bool pinned;
  };

  Stream& stream_;
  std::mutex mutex_;
  std::unordered_map<const void*, int> references_;
  std::multimap<uintptr_t, Mapping> mappings_;
};

}  // namespace gputime::opencl
