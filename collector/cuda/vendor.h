// Every call into the driver and CUPTI, bound with dlsym so that the collector loads without either.
#pragma once

#include <cupti.h>
#include <cupti_pcsampling.h>

#include <string>

#include "cuda/libraries.h"

namespace gputime::cuda {

// clang-format off
#define GPUTIME_DRIVER_CALLS(X) \
  X(cuDriverGetVersion) X(cuDeviceGetAttribute) X(cuDeviceGetName) X(cuDeviceGetUuid_v2) \
  X(cuDeviceTotalMem_v2) X(cuCtxGetDevice) X(cuFuncGetAttribute) X(cuKernelGetAttribute) \
  X(cuEventCreate) X(cuEventQuery) X(cuEventDestroy_v2) X(cuCtxSynchronize) X(cuStreamIsCapturing) \
  X(cuDeviceGetCount) X(cuCtxGetCurrent) X(cuDevicePrimaryCtxGetState) X(cuDevicePrimaryCtxRetain) \
  X(cuDevicePrimaryCtxRelease_v2) X(cuCtxSetCurrent)

// Null on drivers before 12.3 (names), 12.5 (the event) and 12.9 (the log).
#define GPUTIME_NEWER_DRIVER_CALLS(X) \
  X(cuFuncGetName) X(cuKernelGetName) X(cuCtxRecordEvent) X(cuLogsRegisterCallback)

#define GPUTIME_CUPTI_CALLS(X) \
  X(cuptiGetVersion) X(cuptiGetResultString) X(cuptiGetCallbackName) X(cuptiGetDeviceId) \
  X(cuptiGetContextId) X(cuptiEnableCallback) X(cuptiActivityFlushAll) X(cuptiSubscribe) \
  X(cuptiGetTimestamp) X(cuptiActivitySetAttribute) X(cuptiActivityRegisterCallbacks) \
  X(cuptiActivityEnable) X(cuptiActivityEnableDriverApi) X(cuptiActivityEnableRuntimeApi) \
  X(cuptiActivityGetNextRecord) X(cuptiActivityGetNumDroppedRecords) X(cuptiFinalize) \
  X(cuptiActivityDisable) X(cuptiGetStreamIdEx) X(cuptiRegisterComputeCrcCallback) X(cuptiEnableAllDomains) \
  X(cuptiGetCubinCrc)

// Null before CUPTI 13.4.
#define GPUTIME_NEWER_CUPTI_CALLS(X) \
  X(cuptiSubscribe_v2) X(cuptiGetTimestamp_v2) X(cuptiActivitySetAttribute_v2) \
  X(cuptiActivityRegisterCallbacks_v2) X(cuptiActivityEnable_v2) X(cuptiActivityEnableDriverApi_v2) \
  X(cuptiActivityEnableRuntimeApi_v2) X(cuptiActivityGetNextRecord_v2) \
  X(cuptiActivityGetNumDroppedRecords_v2) X(cuptiActivityDisable_v2)
// clang-format on

struct Vendor {
  GPUTIME_DRIVER_CALLS(GPUTIME_POINTER)
  GPUTIME_NEWER_DRIVER_CALLS(GPUTIME_POINTER)
  GPUTIME_CUPTI_CALLS(GPUTIME_POINTER)
  GPUTIME_NEWER_CUPTI_CALLS(GPUTIME_POINTER)

  int driver_version = 0;

  // Loads the CUPTI that suits the driver. Throws, with words for the user, if it cannot.
  void load();

  std::string name_of(CUptiResult result) const;
  // Throws unless the result is success.
  void check(CUptiResult result, const char* step) const;
};

extern Vendor vendor;

}  // namespace gputime::cuda
