// For Python's gputime.profile() and gputime.range().
#include "cuda/trace.h"
#include "opencl/drivers.h"
#include "ranges/ranges.h"
#include "stream/export.h"
#include "stream/source.h"

using namespace gputime;

// Whether gputime or CUDA_PROFILE records this process already.
GPUTIME_EXPORT bool gputimeIsRecorded() { return Recording::wanted(); }

// Takes a helper's variables.
GPUTIME_EXPORT void gputimeBegin(const char* variables, size_t size, bool with_cuda) {
  ranges::keep();
  Recording* recording = Recording::begin({variables, size}, true);
  if (with_cuda) cuda::trace_if_started(*recording);
  opencl::patch_loaded_drivers();
  Recording::on_opening.load()();
}

// Ends the recording, once its work has ended or the time has passed. To be called until it gives true.
GPUTIME_EXPORT bool gputimeEnd(uint64_t patience_ns) {
  Recording* recording = Recording::current();
  if (!recording || !recording->is_block) return true;  // in a forked child
  const bool was_over = recording->is_over();
  recording->end(patience_ns);
  if (!was_over) Source::wake_all();
  if (recording->unfinished_streams > 0) return false;
  Recording::forget();
  return true;
}

GPUTIME_EXPORT uint64_t gputimeOpenRange(const char* name) {
  ranges::keep();
  return ranges::start(nullptr, name, true);
}

GPUTIME_EXPORT void gputimeCloseRange(uint64_t range) { ranges::end(range); }
