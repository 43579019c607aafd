// The counters for Python: vendors/nvidia/perfworks.py. Each function gives null if it fails.
#include <optional>

#include "counters/pm_sampler.h"
#include "stream/export.h"

using namespace gputime::counters;

namespace {

// By type. CUPTI 12.9 describes a metric only under a full name.
constexpr const char* kSuffixes[] = {".sum", ".ratio", ".avg.pct_of_peak_sustained_elapsed"};

thread_local std::string answer;
// Only the sampling process has these, for its one GPU.
std::optional<Gpu>& gpu = *new std::optional<Gpu>;
std::optional<PmSampler>& sampler = *new std::optional<PmSampler>;

template <class Work>
const char* answered(Work work) noexcept {
  answer.clear();
  try {
    work();
    return answer.c_str();
  } catch (const std::exception& error) {
    answer = error.what();
    return nullptr;
  }
}

CUpti_ProfilerType use_of(bool sampled) {
  return sampled ? CUPTI_PROFILER_TYPE_PM_SAMPLING : CUPTI_PROFILER_TYPE_RANGE_PROFILER;
}

}  // namespace

GPUTIME_EXPORT const char* gputime_failure() { return answer.c_str(); }

GPUTIME_EXPORT const char* gputime_chips() {
  return answered([] {
    GPUTIME_PARAMS(CUpti_Profiler_Host_GetSupportedChips_Params, params);
    GPUTIME_CALL(cuptiProfilerHostGetSupportedChips, params);
    for (size_t i = 0; i < params.numChips; i++) (answer += params.ppChipNames[i]) += '\n';
  });
}

// A record for each: its name and type, and if `described` its unit and description, parted by tabs.
GPUTIME_EXPORT const char* gputime_base_metrics(const char* chip_name, int sampled, int described) {
  return answered([&] {
    const Chip chip(chip_name, use_of(sampled));
    for (const auto type :
         {CUPTI_METRIC_TYPE_COUNTER, CUPTI_METRIC_TYPE_RATIO, CUPTI_METRIC_TYPE_THROUGHPUT}) {
      GPUTIME_PARAMS(CUpti_Profiler_Host_GetBaseMetrics_Params, listed);
      listed.pHostObject = chip.host;
      listed.metricType = type;
      GPUTIME_CALL(cuptiProfilerHostGetBaseMetrics, listed);
      for (size_t i = 0; i < listed.numMetrics; i++) {
        CUpti_Profiler_Host_GetMetricProperties_Params metric{};
        metric.structSize =
            CUPTI_PROFILER_STRUCT_SIZE(decltype(metric), metricType);  // as far as 12.9 has it
        metric.pHostObject = chip.host;
        const std::string name = listed.ppMetricNames[i], full_name = name + kSuffixes[type];
        metric.pMetricName = full_name.c_str();
        if (described) GPUTIME_CALL(cuptiProfilerHostGetMetricProperties, metric);
        answer += name + '\t' + std::to_string(type) + '\t' + (metric.pDimUnit ?: "") + '\t' +
                  (metric.pDescription ?: "") + '\x1e';
      }
    }
  });
}

GPUTIME_EXPORT const char* gputime_passes(const char* chip, int sampled, const char* names) {
  return answered([&] { answer = std::to_string(MetricSet(chip, use_of(sampled), names).passes); });
}

// The chip's name and the peak of its DRAM.
GPUTIME_EXPORT const char* gputime_open_gpu(const char* uuid) {
  return answered([&] {
    gpu.emplace(uuid);
    answer = gpu->chip + ' ' + std::to_string(uint64_t(gpu->dram_peak_bytes_per_s));
  });
}

GPUTIME_EXPORT const char* gputime_start_sampler(const char* names, int interval_ns, int slots) {
  return answered([&] { sampler.emplace(*gpu, names, interval_ns, slots).start(); });
}

// Doubles: each sample's start and end, then its values.
GPUTIME_EXPORT const char* gputime_drain_sampler(size_t* bytes) {
  return answered([&] {
    for (Sample& sample : sampler->drain()) {
      sample.values.insert(sample.values.begin(), {double(sample.start_ns), double(sample.end_ns)});
      answer.append(reinterpret_cast<const char*>(sample.values.data()),
                    sample.values.size() * sizeof(double));
    }
    *bytes = answer.size();
  });
}

GPUTIME_EXPORT const char* gputime_end_sampler() {
  return answered([] { sampler.reset(); });
}
