// One recording of this process: what it asks for, and when it is on.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "stream/stream.h"

namespace gputime {

// What a recording measures beyond the trace.
enum class Depth { kDefault, kCounters, kInstructions, kHotspots };

// Never destroyed, as the driver's threads may look at it at any time.
class Recording {
 public:
  // That of `gputime PROGRAM`, or the one that was begun last. Null if there is none.
  static Recording* current();
  // The same, but if CUDA_PROFILE asks for one, it is begun.
  static Recording* wanted();
  // Whether one is under way, asked for, or may come from Python's profile().
  static bool is_expected();

  // From a helper's variables, each ended by a zero byte. A block is one of profile().
  static Recording* begin(std::string_view variables, bool is_block);
  static void forget();

  // Called, with no lock held, when what happens from now on is recorded.
  static inline std::atomic<void (*)()> on_opening{nullptr};

  std::string streams, cupti;    // paths
  std::string recorder, helper;  // addresses, which may be empty
  Depth depth;
  std::optional<std::string> range;
  bool callers, is_block = false;

  // Whether work that is launched now belongs in the capture; or will, within the time given.
  bool is_on(uint64_t within_ns = 0) const;
  bool is_over() const { return until_ns_ != kNever && now_ns() >= until_ns_; }
  bool has_paused() const { return has_paused_; }
  // Whether work that is still unfinished is no longer waited for.
  bool is_overdue() const;
  uint64_t ns_to_next_edge() const;

  void set_paused(bool paused);
  void end(uint64_t patience_ns);

  // The stream gets an Edge row each time that the recording goes on or off.
  void follow(Stream& stream);
  void note_edges();
  void unfollow(Stream& stream);

  std::atomic<int> unfinished_streams{0};

 private:
  static constexpr uint64_t kNever = UINT64_MAX;

  template <class Lookup>
  explicit Recording(Lookup lookup);

  uint64_t from_ns_;
  std::atomic<uint64_t> until_ns_, patience_ns_, resumed_ns_{0};
  std::atomic<bool> paused_, has_paused_;

  std::mutex mutex_;
  std::vector<Stream*> followers_;
  std::optional<Edge> last_edge_;
};

inline Depth depth() {
  const Recording* recording = Recording::current();
  return recording ? recording->depth : Depth::kDefault;
}

inline bool is_recorded() {
  const Recording* recording = Recording::current();
  return recording && recording->is_on();
}

}  // namespace gputime
