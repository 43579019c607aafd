// What a depth does around the launches that are chosen for it. LaunchGate makes one call at a time.
#pragma once

#include "cuda/vendor.h"
#include "stream/stream.h"

namespace gputime::cuda {

// A launch of one kernel, as its call describes it.
struct Planned {
  std::string kernel;
  CUcontext context;
  Launch launch;
  Shape shape;
  uint32_t series = 0;
  bool wanted = false;  // if not, its series has had its turn
};

class Instrument {
 public:
  virtual ~Instrument() = default;

  virtual void on_context(CUcontext) {}
  // If not, it is offered no launch.
  virtual bool chooses() const { return true; }
  // Whether the launch is measured. No other is then made until `ended` has returned.
  virtual bool admit(const Planned& launch) = 0;
  virtual void ended(bool succeeded) = 0;
  // Before a launch that is not measured, and before a stream capture.
  virtual void stop() = 0;
  // Moves what has waited long into the stream, or at the end all.
  virtual void collect(bool last) = 0;
  // Gives the counters back: those that this context holds, or all if it is null.
  virtual void release(CUcontext context) = 0;

  // The one call that may overlap the others, and launches.
  virtual void drain() {}
};

}  // namespace gputime::cuda
