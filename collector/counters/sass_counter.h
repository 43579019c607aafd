// Exact counts at each instruction of the kernel that is launched between start and stop.
//
// The counts are of the whole GPU. Asked for them by SM, CUPTI 12.9 and 13.4 give one SM's value for all.
#pragma once

#include <map>

#include "counters/perfworks.h"
#include "counters/tallies.h"

namespace gputime::counters {

class SassCounter {
 public:
  // `listed` has the metrics' names, parted by spaces. Those that the chip has are noted in the stream.
  SassCounter(Stream& stream, const Gpu& gpu, const std::string& listed);

  void start(CUcontext context);
  // Once the kernel has ended. Says whether there were counts.
  bool read(CUcontext context, uint64_t call, Tallies& tallies);
  // After each launch: a second kernel that calls a function of the first would crash.
  void stop(CUcontext context);

 private:
  std::map<uint64_t, Text> names_;
};

}  // namespace gputime::counters
