#include "cuda/idle.h"

#include <unistd.h>

#include "counters/patience.h"

namespace gputime::cuda {
namespace {

// A point after all work so far. On a driver before 12.5, asking whether it is reached waits until it is.
class Mark {
 public:
  explicit Mark(CUcontext context) {
    recorded_ = vendor.cuCtxRecordEvent &&
                vendor.cuEventCreate(&event_, CU_EVENT_DISABLE_TIMING) == CUDA_SUCCESS &&
                vendor.cuCtxRecordEvent(context, event_) == CUDA_SUCCESS;
  }
  Mark(const Mark&) = delete;
  ~Mark() {
    if (event_) vendor.cuEventDestroy_v2(event_);
  }

  bool reached() const {
    return (recorded_ ? vendor.cuEventQuery(event_) : vendor.cuCtxSynchronize()) != CUDA_ERROR_NOT_READY;
  }

 private:
  CUevent event_ = nullptr;
  bool recorded_;
};

}  // namespace

void await_idle(CUcontext context, const char* awaited, const std::string& kernel) {
  const Mark mark(context);
  counters::await(awaited, kernel, [&] { return mark.reached(); });
}

bool is_idle(CUcontext context) {
  const Mark mark(context);
  usleep(1000);
  return mark.reached();
}

}  // namespace gputime::cuda
