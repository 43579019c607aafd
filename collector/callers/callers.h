// --callers: the stack from which each call was made. Sealing names the addresses, and picks the frames.
#pragma once

#include "callers/native_stack.h"
#include "callers/python_stack.h"
#include "stream/stream.h"

namespace gputime::callers {

class Callers {
 public:
  explicit Callers(Stream& stream);

  // On the thread that made the call.
  void note(uint64_t call);
  // Frees what it has learned.
  void forget();

 private:
  void unlearn();
  uint32_t add_stack(uint32_t native);
  template <class Describe>
  uint32_t place_for(uint64_t key, Describe describe);

  Stream& stream_;
  const Python python_;
  NativeStacks::Span interpreter_;

  std::mutex mutex_;
  NativeStacks native_;
  std::vector<Python::Frame> frames_;
  std::unordered_map<uint64_t, uint32_t> stacks_, places_;
  uint32_t last_id_ = 0;
  uint64_t unloaded_ = 0;
};

}  // namespace gputime::callers
