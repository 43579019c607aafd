// CUPTI's floor: asks for the records that gputime asks for, and throws them away unread.
#include <cupti.h>

#include <cstdlib>
#include <cstring>

#include "cuda/traced.h"

constexpr size_t kBufferBytes = 256 << 10;  // the fastest of 32 KiB, 256 KiB and 4 MiB on an H100

extern "C" int InitializeInjection() {
  uint8_t on = 1;
  size_t size = sizeof on;
  const auto give = [](uint8_t** buffer, size_t* bytes, size_t* most) {
    *buffer = static_cast<uint8_t*>(calloc(*bytes = kBufferBytes, 1));
    *most = 0;
  };
  const auto take = [](CUcontext, uint32_t, uint8_t* buffer, size_t, size_t) { free(buffer); };
  if (cuptiActivitySetAttribute(CUPTI_ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER, &size, &on)) abort();
  if (cuptiActivityRegisterCallbacks(give, take)) abort();
  for (const auto kind : gputime::cuda::kTracedKinds) {
    if (cuptiActivityEnable(kind)) abort();
  }
  gputime::cuda::for_each_traced_call(
      cuptiGetCallbackName, [](CUpti_CallbackDomain domain, CUpti_CallbackId id) {
        (domain == CUPTI_CB_DOMAIN_DRIVER_API ? cuptiActivityEnableDriverApi : cuptiActivityEnableRuntimeApi)(
            id, 1);
      });
  return 1;
}
