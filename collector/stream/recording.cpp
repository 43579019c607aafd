#include "stream/recording.h"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstring>

#include "stream/helper.h"

namespace gputime {
namespace {

// How long the work that was launched within --duration may run on.
constexpr uint64_t kPatienceNs = 10'000'000'000;
// An edge that is noticed later than this has no CPU time.
constexpr uint64_t kFreshEdgeNs = 20'000'000;

struct Process {
  std::mutex mutex;
  std::atomic<bool> looked{false}, asked_helper{false};
  std::atomic<Recording*> recording{nullptr};
} process;

}  // namespace

template <class Lookup>
Recording::Recording(Lookup lookup) {
  const auto text = [&](const char* name) -> std::string { return lookup(name) ?: ""; };
  const auto time_ns = [&](const char* name, uint64_t otherwise) -> uint64_t {
    return lookup(name) ? strtoull(lookup(name), nullptr, 10) : otherwise;
  };
  streams = text("GPUTIME_STREAMS");
  cupti = text("GPUTIME_CUPTI");
  recorder = text("GPUTIME_RECORDER");
  helper = text("GPUTIME_HELPER");
  const std::string name = text("GPUTIME_DEPTH");
  depth = name == "counters"       ? Depth::kCounters
          : name == "instructions" ? Depth::kInstructions
          : name == "hotspots"     ? Depth::kHotspots
                                   : Depth::kDefault;
  if (lookup("GPUTIME_RANGE")) range = text("GPUTIME_RANGE");
  callers = lookup("GPUTIME_CALLERS");
  from_ns_ = time_ns("GPUTIME_FROM_NS", 0);
  until_ns_ = time_ns("GPUTIME_UNTIL_NS", kNever);
  patience_ns_ = kPatienceNs;
  paused_ = lookup("GPUTIME_PAUSED");
  has_paused_ = paused_ || from_ns_ > 0;
  if (has_paused_) last_edge_ = Edge{0, 0, false};
}

Recording* Recording::current() {
  if (process.looked) return process.recording;
  const std::lock_guard lock(process.mutex);
  if (process.looked) return process.recording;
  // A forked child may inherit these locked, and a helper serves one process.
  [[maybe_unused]] static const int registered =
      pthread_atfork(nullptr, nullptr, [] { new (&process) Process; });
  if (const char* streams = getenv("GPUTIME_STREAMS"); streams && *streams) {
    process.recording = new Recording(getenv);
    if (log_is_asked() && !getenv("GPUTIME_LOGS")) {
      dprintf(STDERR_FILENO,
              "gputime: no log is written, as CUDA_PROFILE was set after gputime had started. "
              "To get it afterwards: gputime report --format legacy\n");
    }
  }
  process.looked = true;
  return process.recording;
}

Recording* Recording::wanted() {
  if (current() || !log_is_asked()) return current();
  const std::lock_guard lock(process.mutex);
  if (!process.recording && !process.asked_helper.exchange(true)) {
    if (const std::string variables = start_helper(); !variables.empty()) begin(variables, false);
  }
  return process.recording;
}

bool Recording::is_expected() {
  return current() || log_is_asked() || atoi(getenv("GPUTIME_IMPORTED") ?: "0") == getpid();
}

Recording* Recording::begin(std::string_view variables, bool is_block) {
  auto* recording = new Recording([&](std::string_view name) -> const char* {
    for (const char* entry = variables.data(); entry < variables.end(); entry += strlen(entry) + 1) {
      if (strncmp(entry, name.data(), name.size()) == 0 && entry[name.size()] == '=')
        return entry + name.size() + 1;
    }
    return nullptr;
  });
  recording->is_block = is_block;
  if (is_block) recording->helper.clear();  // Python dismisses it
  return process.recording = recording;
}

void Recording::forget() { process.recording = nullptr; }

bool Recording::is_on(uint64_t within_ns) const {
  return !paused_ && (from_ns_ == 0 || now_ns() + within_ns >= from_ns_) && !is_over();
}

bool Recording::is_overdue() const { return is_over() && now_ns() - until_ns_ >= patience_ns_; }

uint64_t Recording::ns_to_next_edge() const {
  const uint64_t now = now_ns();
  return now < from_ns_ ? from_ns_ - now : now < until_ns_ ? until_ns_ - now : 0;
}

void Recording::set_paused(bool paused) {
  note_edges();
  has_paused_ = has_paused_ || paused;
  if (!paused) resumed_ns_ = now_ns();
  paused_ = paused;
  note_edges();
}

void Recording::end(uint64_t patience_ns) {
  patience_ns_ = patience_ns;
  until_ns_ = std::min(until_ns_.load(), now_ns());
}

void Recording::follow(Stream& stream) {
  {
    const std::lock_guard lock(mutex_);
    followers_.push_back(&stream);
    if (last_edge_) stream.add(*last_edge_);
  }
  note_edges();
  if (const auto opening = on_opening.load()) opening();
}

void Recording::note_edges() {
  std::unique_lock lock(mutex_);
  const bool on = is_on();
  if (on == (!last_edge_ || last_edge_->on) || (is_block && !has_paused_)) return;
  const uint64_t now = now_ns();
  const uint64_t time_ns = on ? std::max(from_ns_, resumed_ns_.load()) : std::min(until_ns_.load(), now);
  last_edge_ =
      Edge{time_ns, now - time_ns < kFreshEdgeNs ? int64_t(now_ns(CLOCK_PROCESS_CPUTIME_ID)) : kUnknown, on};
  for (Stream* stream : followers_) stream->add(*last_edge_);
  lock.unlock();
  if (const auto opening = on_opening.load(); opening && on) opening();
}

void Recording::unfollow(Stream& stream) {
  note_edges();
  const std::lock_guard lock(mutex_);
  followers_.erase(std::remove(followers_.begin(), followers_.end(), &stream), followers_.end());
  if (last_edge_ && last_edge_->on)
    stream.add(Edge{now_ns(), int64_t(now_ns(CLOCK_PROCESS_CPUTIME_ID)), false});
}

}  // namespace gputime
