// Rows on their way to disk. Any thread adds them; one thread of ours writes them.
#pragma once

#include <atomic>
#include <ctime>
#include <deque>
#include <mutex>
#include <string_view>
#include <unordered_map>

#include "stream/file.h"

namespace gputime {

inline uint64_t now_ns(clockid_t clock = CLOCK_MONOTONIC) {
  timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec * 1'000'000'000ull + time.tv_nsec;
}

// Gives equal byte strings one id. It forgets them all past a size, so an id may have a twin.
class Interner {
 public:
  // The id, and whether it is new.
  std::pair<uint32_t, bool> id_of(std::string_view bytes);

 private:
  std::deque<std::string> kept_;
  std::unordered_map<std::string_view, uint32_t> ids_;
  size_t kept_bytes_ = 0;
  uint32_t next_id_ = 0;
};

class Stream {
 public:
  Stream(const std::string& folder, const std::string& api);

  Text intern(std::string_view text);
  Text intern(const char* text) { return intern(std::string_view(text ? text : "")); }

  template <class Row>
  void add(const Row* rows, size_t count) {
    const std::lock_guard lock(mutex_);
    if (has_room(count)) append(Row::kTable, rows, count * sizeof(Row), count);
  }
  template <class Row>
  void add(const Row& row) {
    add(&row, 1);
  }
  void add(Launch launch, const Shape& shape);
  void note(const char* key, std::string_view value) { add(Note{intern(key), intern(value)}); }
  void drop(uint64_t records) { dropped_ += records; }

  // Runs the collector's share of a callback or hook. No exception may reach the program.
  template <class Work>
  void guarded(Work&& work) noexcept {
    try {
      work();
    } catch (...) {
      drop(1);
    }
  }

  // Writes what has been added. What the disk refuses is kept for the next try.
  void write(bool finished);

 private:
  struct Batch {
    Chunks chunks;
    uint64_t records = 0;
  };

  // Counts the records as dropped if not.
  bool has_room(size_t records);
  void append(Table table, const void* bytes, size_t size, uint64_t records);

  File file_;
  std::mutex mutex_;
  Interner strings_, shapes_;
  Batch filling_, writing_;
  size_t filling_bytes_ = 0;
  std::atomic<uint64_t> dropped_{0};
  Status saved_status_{};
};

}  // namespace gputime
