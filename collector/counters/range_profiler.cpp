#include "counters/range_profiler.h"

namespace gputime::counters {

RangeProfiler::RangeProfiler(CUcontext context, const Gpu& gpu, const std::string& names)
    : context(context), metrics(gpu.chip, CUPTI_PROFILER_TYPE_RANGE_PROFILER, names) {
  // The size is that of 12.9's struct. It leaves out the control of caches, which stay as they are.
  CUpti_RangeProfiler_Enable_Params enabled{};
  enabled.structSize = CUPTI_PROFILER_STRUCT_SIZE(decltype(enabled), pRangeProfilerObject);
  enabled.ctx = context;
  GPUTIME_CALL(cuptiRangeProfilerEnable, enabled);
  object_.reset(enabled.pRangeProfilerObject);

  GPUTIME_PARAMS(CUpti_RangeProfiler_GetCounterDataSize_Params, sized);
  sized.pRangeProfilerObject = object_.get();
  sized.pMetricNames = metrics.names.data();
  sized.numMetrics = metrics.names.size();
  sized.maxNumOfRanges = sized.maxNumRangeTreeNodes = kMostLaunches;
  GPUTIME_CALL(cuptiRangeProfilerGetCounterDataSize, sized);
  counts_.resize(sized.counterDataSize);
}

void RangeProfiler::Disable::operator()(CUpti_RangeProfiler_Object* object) const {
  GPUTIME_PARAMS(CUpti_RangeProfiler_Disable_Params, params);
  params.pRangeProfilerObject = object;
  perfworks().cuptiRangeProfilerDisable(&params);
}

void RangeProfiler::start() {
  GPUTIME_PARAMS(CUpti_RangeProfiler_CounterDataImage_Initialize_Params, emptied);
  emptied.pRangeProfilerObject = object_.get();
  emptied.counterDataSize = counts_.size();
  emptied.pCounterData = counts_.data();
  GPUTIME_CALL(cuptiRangeProfilerCounterDataImageInitialize, emptied);

  GPUTIME_PARAMS(CUpti_RangeProfiler_SetConfig_Params, config);
  config.pRangeProfilerObject = object_.get();
  config.configSize = metrics.config.size();
  config.pConfig = metrics.config.data();
  config.counterDataImageSize = counts_.size();
  config.pCounterDataImage = counts_.data();
  config.range = CUPTI_AutoRange;
  // Kernel replay saves and restores memory around the passes, and takes 20 times as long even for one.
  config.replayMode = metrics.passes > 1 ? CUPTI_KernelReplay : CUPTI_UserReplay;
  config.maxRangesPerPass = kMostLaunches;
  config.numNestingLevels = config.minNestingLevel = config.targetNestingLevel = 1;
  GPUTIME_CALL(cuptiRangeProfilerSetConfig, config);

  GPUTIME_PARAMS(CUpti_RangeProfiler_Start_Params, started);
  started.pRangeProfilerObject = object_.get();
  GPUTIME_CALL(cuptiRangeProfilerStart, started);
}

std::vector<Values> RangeProfiler::stop() {
  const Current current(context);
  GPUTIME_PARAMS(CUpti_RangeProfiler_Stop_Params, stopped);
  stopped.pRangeProfilerObject = object_.get();
  GPUTIME_CALL(cuptiRangeProfilerStop, stopped);
  GPUTIME_PARAMS(CUpti_RangeProfiler_DecodeData_Params, decoded);
  decoded.pRangeProfilerObject = object_.get();
  GPUTIME_CALL(cuptiRangeProfilerDecodeData, decoded);
  GPUTIME_PARAMS(CUpti_RangeProfiler_GetCounterDataInfo_Params, found);
  found.pCounterDataImage = counts_.data();
  found.counterDataImageSize = counts_.size();
  GPUTIME_CALL(cuptiRangeProfilerGetCounterDataInfo, found);

  std::vector<Values> launches;
  for (size_t position = 0; position < found.numTotalRanges; position++)
    launches.push_back(metrics.values(counts_, position));
  if (decoded.numOfRangeDropped > 0) launches.clear();  // the rest could be any of the launches
  return launches;
}

}  // namespace gputime::counters
