// The contexts that a trace has met.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "cuda/device.h"
#include "cuda/idle.h"

namespace gputime::cuda {

// None for a context that CUPTI does not know.
std::optional<Context> row_for(CUcontext context);

// The active primary contexts, and this thread's own. Others are met at their next launch.
std::vector<CUcontext> present_contexts();

class Contexts {
 public:
  explicit Contexts(Stream& stream) : stream_(stream) {}

  // Describes a new one, and gives its device.
  std::optional<int> add(CUcontext context);
  void remove(CUcontext context);
  // Whether this thread asked about the same one last time. It takes no lock.
  bool met_last(CUcontext context) const;
  // Whether all work has ended that had been launched when this was first asked. It would break the capture
  // of a stream.
  bool have_drained();
  bool had_any() const { return had_any_; }

 private:
  Stream& stream_;
  std::mutex mutex_;
  std::map<CUcontext, std::optional<Mark>> met_;
  std::atomic<bool> had_any_{false};
};

}  // namespace gputime::cuda
