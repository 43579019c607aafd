#include "cuda/idle.h"

#include <unistd.h>

#include "counters/patience.h"

namespace gputime::cuda {

Mark::Mark(CUcontext context) {
  recorded_ = vendor.cuCtxRecordEvent &&
              vendor.cuEventCreate(&event_, CU_EVENT_DISABLE_TIMING) == CUDA_SUCCESS &&
              vendor.cuCtxRecordEvent(context, event_) == CUDA_SUCCESS;
}

Mark::~Mark() {
  if (event_) vendor.cuEventDestroy_v2(event_);
}

bool Mark::reached() const {
  return (recorded_ ? vendor.cuEventQuery(event_) : vendor.cuCtxSynchronize()) != CUDA_ERROR_NOT_READY;
}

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
