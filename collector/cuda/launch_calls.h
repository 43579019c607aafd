// The driver's calls that load and launch kernels. Their callbacks are needed for what CUPTI's records lack,
// so they time the launches too, which saves CUPTI a record for each.
#pragma once

#include <bitset>
#include <optional>
#include <vector>

#include "callers/callers.h"
#include "cuda/traced.h"
#include "cuda/vendor.h"
#include "stream/stream.h"

namespace gputime::cuda {

class LaunchCalls {
 public:
  explicit LaunchCalls(Stream& stream) : stream_(stream) {}

  void watch(bool with_callers);

  // Takes the callback of any driver call, and ignores those that watch did not ask for.
  void on_call(CUpti_CallbackId id, const CUpti_CallbackData& call);

  // Moves the calls into the stream.
  void collect();
  // Frees what only a running trace needs.
  void retire();

 private:
  // Each thread has one to itself, as far as they go round, so that launches do not wait for the stream.
  struct alignas(64) Shelf {
    std::mutex mutex;
    std::vector<Call> rows;
  };

  template <class Config>
  void on_launch(CUpti_CallbackId id, const CUpti_CallbackData& call, CUfunction function,
                 const Config* config);
  void on_lookup(CUpti_CallbackId id, const CUpti_CallbackData& call, const char* kernel);
  void shelve(CUpti_CallbackId id, const CUpti_CallbackData& call);
  void empty(Shelf& shelf);

  Stream& stream_;
  Shelf shelves_[64];
  std::optional<callers::Callers> callers_;
  std::bitset<kMostCalls> has_caller_;
};

}  // namespace gputime::cuda
