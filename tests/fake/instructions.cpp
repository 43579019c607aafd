// CUPTI's SASS metrics and PC sampling. Every warp executes a kernel's first instructions once, with 16
// lanes, and a microsecond of it gives one sample of each kind at its second instruction.
#include <cupti_pcsampling.h>
#include <cupti_sass_metrics.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <deque>
#include <map>
#include <mutex>
#include <set>
#include <vector>

#include "tool.h"

using fake::require;

namespace {

struct Record {
  std::string function;
  uint32_t cubin, offset;
  uint64_t metric, value;
};

const std::string kMetrics[] = {"smsp__sass_inst_executed", "smsp__sass_thread_inst_executed",
                                "smsp__sass_sectors_mem_global"};
const std::string kReasons[] = {"smsp__pcsamp_sample_count", "smsp__pcsamp_warps_issue_stalled_barrier",
                                "smsp__pcsamp_warps_issue_stalled_barrier_not_issued"};

struct {
  std::mutex mutex;
  CUpti_ComputeCrcCallbackFunc checksum = nullptr;
  std::vector<CUpti_SassMetrics_Config> configs;
  bool counting = false, was_read = false, can_sample = false, sampling = false;
  std::map<uint32_t, std::string> cubins;
  std::vector<Record> counts;
  std::deque<Record> in_hardware, samples;
}& state = *new std::remove_reference_t<decltype(state)>;

void announce(CUpti_CallbackId event, const std::string& cubin) {
  CUpti_ModuleResourceData module{uint32_t(uintptr_t(&cubin)), cubin.size(), cubin.data()};
  CUpti_ResourceData data{};
  data.resourceDescriptor = &module;
  fake::call_back(CUPTI_CB_DOMAIN_RESOURCE, event, &data);
}

}  // namespace

uint32_t fake::load(const char* cubin, size_t size) {
  uint64_t checksum = size;  // CUPTI's own is little better
  if (state.checksum) state.checksum(cubin, size, &checksum);
  announce(CUPTI_CBID_RESOURCE_MODULE_LOADED, state.cubins[checksum] = {cubin, size});
  return checksum;
}

bool fake::can_sample() { return state.can_sample; }

void fake::execute(const std::string& name, Code code, uint64_t warps, uint64_t ns, bool from_graph) {
  const std::lock_guard lock(state.mutex);
  if (state.cubins.count(code.cubin)) announce(CUPTI_CBID_RESOURCE_MODULE_PROFILED, state.cubins[code.cubin]);
  if (state.sampling && ns >= 1000) state.in_hardware.push_back({name, code.cubin, 16, 0, ns / 1000});
  if (!state.counting || from_graph || !has_traced_kernels()) return;
  require(!state.was_read, "a second kernel between a start and a stop may crash");
  for (const auto kind :
       {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_KIND_MEMSET})
    require(!traces(kind), "patching a kernel deadlocks with the thread that gathers records");
  warps *= name != "uncounted";
  for (uint32_t position = 0; position < code.instructions; position++) {
    for (const auto& config : state.configs) {
      const uint64_t values[] = {warps, 16 * warps, 0};
      state.counts.push_back({name, code.cubin, 16 * position, config.metricId, values[config.metricId]});
    }
  }
}

#define SASS(name, Params) \
  extern "C" CUptiResult cuptiSassMetrics##name([[maybe_unused]] CUpti_SassMetrics##Params##_Params* p)

extern "C" CUptiResult cuptiRegisterComputeCrcCallback(CUpti_ComputeCrcCallbackFunc checksum) {
  return state.checksum = checksum, CUPTI_SUCCESS;
}
extern "C" CUptiResult cuptiGetCubinCrc(CUpti_GetCubinCrcParams* p) {
  return p->cubinCrc = p->cubinSize, CUPTI_SUCCESS;
}
SASS(GetProperties, _GetProperties) {
  p->metric.metricId = std::find(kMetrics, std::end(kMetrics), p->pMetricName) - kMetrics;
  return p->metric.metricId < std::size(kMetrics) ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}
SASS(SetConfig, SetConfig) {
  if (getenv("FAKE_FORBIDDEN")) return CUPTI_ERROR_INSUFFICIENT_PRIVILEGES;
  if (!state.configs.empty()) return CUPTI_ERROR_INVALID_OPERATION;  // also after cuptiFinalize
  state.configs = {p->pConfigs, p->pConfigs + p->numOfMetricConfig};
  for (const auto& config : state.configs) require(!config.outputGranularity, "all SMs get the value of one");
  return CUPTI_SUCCESS;
}
SASS(Enable, Enable) {
  if (state.counting || state.configs.empty()) return CUPTI_ERROR_INVALID_OPERATION;
  return state.counting = true, CUPTI_SUCCESS;
}
SASS(Disable, Disable) {
  require(fake::is_idle(), "a running kernel would count into freed memory");
  return state.counting = state.was_read = false, state.counts.clear(), CUPTI_SUCCESS;
}
SASS(GetDataProperties, GetDataProperties) {
  return p->numOfPatchedInstructionRecords = state.counts.size(), p->numOfInstances = 1, CUPTI_SUCCESS;
}
SASS(FlushData, FlushData) {
  require(fake::is_idle(), "the counts are not whole yet");
  if (p->numOfPatchedInstructionRecords < state.counts.size()) return CUPTI_ERROR_OUT_OF_MEMORY;
  CUpti_SassMetrics_Data* data = p->pMetricsData;
  for (const Record& record : state.counts) {
    data->cubinCrc = record.cubin, data->functionName = strdup(record.function.c_str());
    data->pcOffset = record.offset, *data++->pInstanceValues = {record.metric, record.value};
  }
  return state.counts.clear(), state.was_read = true, CUPTI_SUCCESS;
}

#define PC(name, Type) \
  extern "C" CUptiResult cuptiPCSampling##name([[maybe_unused]] CUpti_PCSampling##Type##Params* p)

PC(Enable, Enable) { return state.can_sample = true, CUPTI_SUCCESS; }
PC(Disable, Disable) { return state.can_sample = state.sampling = false, CUPTI_SUCCESS; }
PC(SetConfigurationAttribute, ConfigurationInfo) {
  return state.can_sample ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_OPERATION;
}
PC(GetNumStallReasons, GetNumStallReasons) {
  return *p->numStallReasons = std::size(kReasons), CUPTI_SUCCESS;
}
PC(GetStallReasons, GetStallReasons) {
  for (size_t i = 0; i < p->numStallReasons; i++)
    p->stallReasonIndex[i] = 2 * i, strcpy(p->stallReasons[i], kReasons[i].c_str());
  return CUPTI_SUCCESS;
}
// It hangs while another has the counters.
PC(Start, Start) {
  if (getenv("FAKE_STALL")) pause();
  const int lock = open(fake::shared_file("counters", *reinterpret_cast<uint32_t*>(p->ctx)).c_str(), O_RDWR);
  flock(lock, LOCK_EX), close(lock);
  return state.sampling = true, CUPTI_SUCCESS;
}
PC(Stop, Stop) {
  const std::lock_guard lock(state.mutex);
  state.samples.insert(state.samples.end(), state.in_hardware.begin(), state.in_hardware.end());
  return state.in_hardware.clear(), state.sampling = false, CUPTI_SUCCESS;
}
// Records share their names here, as the header allows.
PC(GetData, GetData) {
  const std::lock_guard lock(state.mutex);
  if (!state.can_sample) return CUPTI_ERROR_INVALID_OPERATION;
  if (getenv("FAKE_OVERFLOW")) return CUPTI_ERROR_OUT_OF_MEMORY;
  auto& data = *static_cast<CUpti_PCSamplingData*>(p->pcSamplingData);
  static auto& names = *new std::set<std::string>;
  for (data.totalNumPcs = 0; data.totalNumPcs < data.collectNumPcs && !state.samples.empty();
       state.samples.pop_front()) {
    const Record& record = state.samples.front();
    CUpti_PCSamplingPCData& place = data.pPcData[data.totalNumPcs++];
    place.cubinCrc = record.cubin, place.pcOffset = record.offset;
    place.functionName = const_cast<char*>(names.insert(record.function).first->c_str());
    for (place.stallReasonCount = 0; place.stallReasonCount < std::size(kReasons); place.stallReasonCount++)
      place.stallReason[place.stallReasonCount] = {uint32_t(2 * place.stallReasonCount),
                                                   uint32_t(record.value)};
  }
  return data.remainingNumPcs = state.samples.size(), CUPTI_SUCCESS;
}
