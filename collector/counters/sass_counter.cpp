#include "counters/sass_counter.h"

#include <set>
#include <sstream>

namespace gputime::counters {

SassCounter::SassCounter(Stream& stream, const Gpu& gpu, const std::string& listed) {
  std::vector<CUpti_SassMetrics_Config> configs;
  std::istringstream list(listed);
  for (std::string name; list >> name;) {
    GPUTIME_PARAMS(CUpti_SassMetrics_GetProperties_Params, found);
    found.pChipName = gpu.chip.c_str();
    found.pMetricName = name.c_str();
    const CUptiResult result = perfworks().cuptiSassMetricsGetProperties(&found);
    if (configs.empty()) check(result, "cuptiSassMetricsGetProperties");  // the others need the first
    if (result != CUPTI_SUCCESS) continue;
    configs.push_back({found.metric.metricId, CUPTI_SASS_METRICS_OUTPUT_GRANULARITY_GPU});
    names_[found.metric.metricId] = stream.intern(name);
    stream.note("tallied", name);
  }
  // The configuration outlasts cuptiFinalize, and a second one is refused.
  static std::set<CUdevice> configured;
  if (configured.count(gpu.device)) return;
  GPUTIME_PARAMS(CUpti_SassMetricsSetConfig_Params, config);
  config.numOfMetricConfig = configs.size();
  config.pConfigs = configs.data();
  config.deviceIndex = gpu.device;
  GPUTIME_CALL(cuptiSassMetricsSetConfig, config);
  configured.insert(gpu.device);
}

void SassCounter::start(CUcontext context) {
  GPUTIME_PARAMS(CUpti_SassMetricsEnable_Params, params);
  params.ctx = context;
  params.enableLazyPatching = 1;
  GPUTIME_CALL(cuptiSassMetricsEnable, params);
}

bool SassCounter::read(CUcontext context, uint64_t call, Tallies& tallies) {
  GPUTIME_PARAMS(CUpti_SassMetricsGetDataProperties_Params, sized);
  sized.ctx = context;
  GPUTIME_CALL(cuptiSassMetricsGetDataProperties, sized);
  const size_t count = sized.numOfPatchedInstructionRecords;
  if (count == 0 || sized.numOfInstances != 1) return false;

  std::vector<CUpti_SassMetrics_InstanceValue> values(count);
  std::vector<CUpti_SassMetrics_Data> records(count);
  for (size_t i = 0; i < count; i++) {
    records[i].structSize = sizeof records[i];
    records[i].pInstanceValues = &values[i];
  }
  GPUTIME_PARAMS(CUpti_SassMetricsFlushData_Params, flushed);
  flushed.ctx = context;
  flushed.numOfPatchedInstructionRecords = count;
  flushed.numOfInstances = 1;
  flushed.pMetricsData = records.data();
  GPUTIME_CALL(cuptiSassMetricsFlushData, flushed);

  std::vector<const char*> names;
  for (const auto& record : records) names.push_back(record.functionName);
  const std::vector<Text> functions = tallies.take_names(names);
  bool counted = false;
  for (size_t i = 0; i < count; i++) {
    tallies.add({call, records[i].cubinCrc, functions[i], records[i].pcOffset, names_[values[i].metricId],
                 values[i].value});
    counted |= values[i].value > 0;
  }
  return counted;
}

void SassCounter::stop(CUcontext context) {
  GPUTIME_PARAMS(CUpti_SassMetricsDisable_Params, params);
  params.ctx = context;
  GPUTIME_CALL(cuptiSassMetricsDisable, params);
}

}  // namespace gputime::counters
