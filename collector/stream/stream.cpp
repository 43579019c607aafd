#include "stream/stream.h"

#include <cstdlib>
#include <cstring>
#include <utility>

namespace gputime {
namespace {

// A batch holds about a second of the fastest launches measured (a million graph nodes a second),
// and two batches exist at most. Past this the disk is too slow, and rows are dropped and counted.
constexpr size_t kBatchBytes = 32 << 20;
// Strings get a little more, so that a row that is kept also keeps its name.
constexpr size_t kStringBytes = kBatchBytes + (1 << 20);
constexpr size_t kInternedBytes = 8 << 20;
constexpr size_t kBytesAnEntry = 96;

}  // namespace

std::pair<uint32_t, bool> Interner::id_of(std::string_view bytes) {
  if (const auto known = ids_.find(bytes); known != ids_.end()) return {known->second, false};
  if (kept_bytes_ > kInternedBytes) {
    ids_.clear();
    kept_.clear();
    kept_bytes_ = 0;
  }
  kept_bytes_ += bytes.size() + kBytesAnEntry;
  ids_.emplace(kept_.emplace_back(bytes), next_id_);
  return {next_id_++, true};
}

Stream::Stream(const std::string& folder, const std::string& api) : file_(folder, api) {
  intern("");
  // The recorder names the variables that hold a process's rank, each followed by a space.
  const char* listed = std::getenv("GPUTIME_NOTED");
  std::string_view names = listed ? listed : "";
  for (size_t end; (end = names.find(' ')) != names.npos; names.remove_prefix(end + 1)) {
    const std::string name(names.substr(0, end));
    if (const char* value = std::getenv(name.c_str())) note(name.c_str(), value);
  }
}

Text Stream::intern(std::string_view text) {
  text = text.substr(0, text.find('\0'));
  const std::lock_guard lock(mutex_);
  if (filling_bytes_ > kStringBytes) return 0;
  const auto [id, is_new] = strings_.id_of(text);
  if (is_new) {
    append(kStrings, text.data(), text.size(), 0);
    append(kStrings, "", 1, 0);
  }
  return text.empty() ? 0 : id;
}

void Stream::add(Launch launch, const Shape& shape) {
  const std::lock_guard lock(mutex_);
  if (!has_room(1)) return;
  const auto [id, is_new] = shapes_.id_of({reinterpret_cast<const char*>(&shape), sizeof shape});
  if (is_new) append(kShape, &shape, sizeof shape, 0);
  launch.shape = id;
  append(kLaunch, &launch, sizeof launch, 1);
}

bool Stream::has_room(size_t records) {
  if (filling_bytes_ < kBatchBytes) return true;
  drop(records);
  return false;
}

void Stream::append(Table table, const void* bytes, size_t size, uint64_t records) {
  filling_.chunks[table].append(static_cast<const char*>(bytes), size);
  filling_bytes_ += size;
  if (table != kClock) filling_.records += records;
}

void Stream::write(bool finished) {
  // A batch that the disk refused goes first.
  int error = saved_status_.write_errno ? file_.append(writing_.chunks) : 0;
  if (error == 0) {
    writing_ = {};
    {
      const std::lock_guard lock(mutex_);
      std::swap(filling_, writing_);
      filling_bytes_ = 0;
    }
    error = file_.append(writing_.chunks);
  }
  Status status{dropped_, error, finished};
  if (error != 0) {
    const std::lock_guard lock(mutex_);
    status.dropped += writing_.records + filling_.records;
  }
  if (memcmp(&status, &saved_status_, sizeof status) != 0) file_.set_status(status);
  saved_status_ = status;
  if (!finished) return;
  // The process may make many more streams. This one now counts as full.
  const std::lock_guard lock(mutex_);
  filling_bytes_ = SIZE_MAX;
  for (Batch* batch : {&filling_, &writing_}) std::exchange(*batch, {});
  for (Interner* interner : {&strings_, &shapes_}) std::exchange(*interner, {});
}

}  // namespace gputime
