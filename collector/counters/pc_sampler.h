// Samples of where the warps of one context are, and why they wait there.
#pragma once

#include <map>
#include <memory>

#include "counters/perfworks.h"
#include "counters/tallies.h"

namespace gputime::counters {

class PcSampler {
 public:
  // Each SM is sampled every 2^period cycles.
  PcSampler(Stream& stream, CUcontext context, uint32_t period);

  // Neither may overlap a launch: the two would wait for each other.
  void start();
  void stop();
  // Takes the samples that CUPTI has read, which after a stop are all. Says whether none was lost.
  bool drain(Tallies& tallies);

  const CUcontext context;

 private:
  struct Buffer {
    Buffer(size_t places, size_t reasons);
    std::vector<CUpti_PCSamplingStallReason> stalls;
    std::vector<CUpti_PCSamplingPCData> places;
    CUpti_PCSamplingData data{};
  };
  struct Disable {
    void operator()(CUcontext context) const;
  };

  size_t name_reasons(Stream& stream);

  std::map<uint32_t, Text> reasons_;
  std::unique_ptr<Buffer> cuptis_, ours_;
  std::unique_ptr<CUctx_st, Disable> enabled_;  // ends first, as CUPTI then writes to its buffer
};

}  // namespace gputime::counters
