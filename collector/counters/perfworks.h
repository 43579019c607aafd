// CUPTI's calls for hardware counters, bound on first use: their libraries take a tenth of a second to load.
#pragma once

#include <cupti.h>
#include <cupti_pcsampling.h>
#include <cupti_pmsampling.h>
#include <cupti_profiler_host.h>
#include <cupti_range_profiler.h>
#include <cupti_sass_metrics.h>
#include <cupti_target.h>

#include <string>

#include "cuda/libraries.h"

namespace gputime::counters {

// clang-format off
#define GPUTIME_GPU_CALLS(X) \
  X(cuInit) X(cuDeviceGetCount) X(cuDeviceGetUuid_v2) X(cuDeviceGetAttribute) X(cuCtxPushCurrent_v2) \
  X(cuCtxPopCurrent_v2)

#define GPUTIME_COUNTER_CALLS(X) \
  X(cuptiGetResultString) X(cuptiProfilerInitialize) X(cuptiDeviceGetChipName) \
  X(cuptiProfilerHostGetSupportedChips) X(cuptiProfilerHostInitialize) X(cuptiProfilerHostDeinitialize) \
  X(cuptiProfilerHostGetBaseMetrics) X(cuptiProfilerHostGetMetricProperties) \
  X(cuptiProfilerHostConfigAddMetrics) X(cuptiProfilerHostGetConfigImageSize) \
  X(cuptiProfilerHostGetConfigImage) X(cuptiProfilerHostGetNumOfPasses) \
  X(cuptiProfilerHostEvaluateToGpuValues) \
  X(cuptiPmSamplingEnable) X(cuptiPmSamplingDisable) X(cuptiPmSamplingSetConfig) X(cuptiPmSamplingStart) \
  X(cuptiPmSamplingStop) X(cuptiPmSamplingGetCounterDataSize) X(cuptiPmSamplingCounterDataImageInitialize) \
  X(cuptiPmSamplingDecodeData) X(cuptiPmSamplingGetCounterDataInfo) \
  X(cuptiPmSamplingCounterDataGetSampleInfo) \
  X(cuptiRangeProfilerEnable) X(cuptiRangeProfilerDisable) X(cuptiRangeProfilerSetConfig) \
  X(cuptiRangeProfilerStart) X(cuptiRangeProfilerStop) X(cuptiRangeProfilerGetCounterDataSize) \
  X(cuptiRangeProfilerCounterDataImageInitialize) X(cuptiRangeProfilerDecodeData) \
  X(cuptiRangeProfilerGetCounterDataInfo) \
  X(cuptiSassMetricsGetProperties) X(cuptiSassMetricsSetConfig) X(cuptiSassMetricsEnable) \
  X(cuptiSassMetricsDisable) X(cuptiSassMetricsGetDataProperties) X(cuptiSassMetricsFlushData) \
  X(cuptiPCSamplingEnable) X(cuptiPCSamplingDisable) X(cuptiPCSamplingStart) X(cuptiPCSamplingStop) \
  X(cuptiPCSamplingGetNumStallReasons) X(cuptiPCSamplingGetStallReasons) \
  X(cuptiPCSamplingSetConfigurationAttribute) X(cuptiPCSamplingGetData)
// clang-format on

struct Perfworks {
  Perfworks();

  GPUTIME_GPU_CALLS(GPUTIME_POINTER)  // null without a driver, which names of metrics do not need
  GPUTIME_COUNTER_CALLS(GPUTIME_POINTER)
};

const Perfworks& perfworks();

// Throws, with the names of the call and of its result, unless that is success.
void check(CUptiResult result, const char* call);

// A call's parameters, zeroed but for their size, and the call.
#define GPUTIME_PARAMS(Type, name) \
  Type name{};                     \
  name.structSize = Type##_STRUCT_SIZE
#define GPUTIME_CALL(function, params) check(perfworks().function(&params), #function)

// Makes a context current for as long as it lives.
struct Current {
  explicit Current(CUcontext context) : pushed(perfworks().cuCtxPushCurrent_v2(context) == CUDA_SUCCESS) {}
  ~Current() {
    CUcontext context;
    if (pushed) perfworks().cuCtxPopCurrent_v2(&context);
  }
  const bool pushed;
};

struct Gpu {
  // Starts CUDA, and finds the GPU among those that it sees.
  explicit Gpu(const std::string& uuid);

  CUdevice device = 0;
  std::string chip;
  double dram_peak_bytes_per_s = 0;
};

}  // namespace gputime::counters
