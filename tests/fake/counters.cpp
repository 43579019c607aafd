// CUPTI's counters. Names, passes and configurations are those of the real CUPTI 12.9, which needs no GPU for
// them. The counts follow from the fake kernels: a GH100 at 2 GHz, half occupied, at one instruction a cycle.
#include <cupti_pmsampling.h>
#include <cupti_profiler_host.h>
#include <cupti_range_profiler.h>
#include <cupti_target.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <map>
#include <set>
#include <vector>

#include "tool.h"

using fake::require;

namespace {

struct Counts {
  uint64_t start_ns, end_ns;
  double ns, busy_ns, sm_ns, read_bytes;
};
struct Image {
  size_t slots, used;
  Counts counts[1];
};

struct {
  int lock = -1;
  bool on = false, timeless = false;
  uint32_t device = 0;
  size_t passes = 0;
  uint64_t interval_ns = 0, last_ns = 0, next_ns = 0, stopped_ns = 0;
  Image* image = nullptr;
  std::vector<Counts> ranges;
}& session = *new std::remove_reference_t<decltype(session)>;
auto& configured = *new std::map<void*, std::set<std::string>>;

void* real(const char* name) {
  static void* library = [] {
    const std::string folder = getenv("FAKE_REAL_CUPTI");
    dlopen((folder + "/libnvperf_host.so").c_str(), RTLD_NOW);
    dlopen((folder + "/libnvperf_target.so").c_str(), RTLD_NOW);
    return dlopen((folder + "/libcupti.so.12").c_str(), RTLD_NOW);
  }();
  return dlsym(library, name);
}
#define REAL(name) reinterpret_cast<decltype(&name)>(real(#name))

Counts counts_of(const fake::Work& work, uint64_t start_ns, uint64_t end_ns) {
  const double ns = std::max<int64_t>(std::min(end_ns, work.end_ns) - std::max(start_ns, work.start_ns), 0);
  return {start_ns, end_ns, double(end_ns - start_ns), ns, ns * work.sm_share, ns * work.bytes_a_ns};
}

double value_of(const Counts& counts, std::string name) {
  if (const size_t at = name.find("_realtime"); at != name.npos) name.erase(at, 9);
  const double cycles = 2 * counts.ns, active = 2 * counts.sm_ns;
  const std::map<std::string, double> values{
      {"gpu__time_duration.sum", counts.ns},
      {"sm__cycles_elapsed.avg", cycles},
      {"sm__cycles_elapsed.sum", 132 * cycles},
      {"sm__cycles_active.avg", active},
      {"sm__cycles_active.sum", 132 * active},
      {"sm__cycles_active.max", 2 * counts.busy_ns},
      {"sm__cycles_active.min", counts.sm_ns < counts.busy_ns ? 0 : active},
      {"sm__warps_active.avg", 32 * active},
      {"sm__warps_active.avg.peak_sustained_active", 64 * active},
      {"sm__inst_executed.avg", active},
      {"sm__inst_executed.min", counts.sm_ns < counts.busy_ns ? 0 : active},
      {"sm__inst_executed.max", 2 * counts.busy_ns},
      {"sm__inst_executed.sum", 132 * active},
      {"smsp__thread_inst_executed.sum", 16 * 132 * active},
      {"dram__bytes_read.sum", counts.read_bytes},
      {"lts__t_sector_hit_rate.pct", session.passes > 1 ? 312 : 50}};
  return values.count(name) ? values.at(name) : name.find("peak_sustained_elapsed") != name.npos ? cycles : 0;
}

CUptiResult take_counters(uint32_t device) {
  if (getenv("FAKE_FORBIDDEN")) return CUPTI_ERROR_INSUFFICIENT_PRIVILEGES;
  const int lock = open(fake::shared_file("counters", device).c_str(), O_CREAT | O_RDWR | O_CLOEXEC, 0600);
  if (flock(lock, LOCK_EX | LOCK_NB) != 0) return close(lock), CUPTI_ERROR_HARDWARE_BUSY;
  session = {};
  session.lock = lock, session.device = device;
  return CUPTI_SUCCESS;
}

CUptiResult give_counters_back() { return close(session.lock), session = {}, CUPTI_SUCCESS; }

CUptiResult size_image(size_t slots, size_t& bytes) {
  return bytes = sizeof(Image) + slots * sizeof(Counts), CUPTI_SUCCESS;
}

CUptiResult empty_image(uint8_t* bytes, size_t size) {
  *reinterpret_cast<Image*>(bytes) = {(size - sizeof(Image)) / sizeof(Counts), 0, {}};
  return CUPTI_SUCCESS;
}

size_t passes_of(const uint8_t* config, size_t size) {
  CUpti_Profiler_Host_GetNumOfPasses_Params params{CUpti_Profiler_Host_GetNumOfPasses_Params_STRUCT_SIZE,
                                                   nullptr, size, const_cast<uint8_t*>(config), 0};
  REAL(cuptiProfilerHostGetNumOfPasses)(&params);
  return params.numOfPasses;
}

CUptiResult turn(bool on) {
  if (session.lock < 0 || session.on == on) return CUPTI_ERROR_INVALID_OPERATION;
  return session.on = on, CUPTI_SUCCESS;
}

const Image& image_at(const uint8_t* bytes) { return *reinterpret_cast<const Image*>(bytes); }

}  // namespace

bool fake::profiles() { return session.on && session.image; }

void fake::count(const Work& work) {
  if (profiles()) session.ranges.push_back(counts_of(work, work.start_ns, work.end_ns));
  if (!getenv("FAKE_GPU")) return;
  std::ofstream(shared_file("work", work.device), std::ios::app)
      .write(reinterpret_cast<const char*>(&work), sizeof work);
}

#define CALL(name, Params) extern "C" CUptiResult name([[maybe_unused]] Params##_Params* p)
#define CHECKED(Params) \
  if (p->structSize != Params##_Params_STRUCT_SIZE) return CUPTI_ERROR_INVALID_PARAMETER
#define PASSED_ON(name) \
  CALL(cuptiProfilerHost##name, CUpti_Profiler_Host_##name) { return REAL(cuptiProfilerHost##name)(p); }

PASSED_ON(GetSupportedChips)
PASSED_ON(Initialize)
PASSED_ON(Deinitialize)
PASSED_ON(GetBaseMetrics)
PASSED_ON(GetMetricProperties)
PASSED_ON(GetConfigImageSize)
PASSED_ON(GetConfigImage)
PASSED_ON(GetNumOfPasses)

CALL(cuptiProfilerHostConfigAddMetrics, CUpti_Profiler_Host_ConfigAddMetrics) {
  configured[p->pHostObject] = {p->ppMetricNames, p->ppMetricNames + p->numMetrics};
  return REAL(cuptiProfilerHostConfigAddMetrics)(p);
}
CALL(cuptiProfilerHostEvaluateToGpuValues, CUpti_Profiler_Host_EvaluateToGpuValues) {
  const Image& image = image_at(p->pCounterDataImage);
  if (p->rangeIndex >= image.slots) return CUPTI_ERROR_INVALID_PARAMETER;
  if (p->rangeIndex >= image.used)
    return std::fill_n(p->pMetricValues, p->numMetrics, getenv("FAKE_PIECES") ? INFINITY : NAN),
           CUPTI_SUCCESS;
  for (size_t i = 0; i < p->numMetrics; i++) {
    require(configured[p->pHostObject].count(p->ppMetricNames[i]), "this metric was not counted");
    p->pMetricValues[i] = value_of(image.counts[p->rangeIndex], p->ppMetricNames[i]);
  }
  return CUPTI_SUCCESS;
}
CALL(cuptiProfilerInitialize, CUpti_Profiler_Initialize) { return CUPTI_SUCCESS; }
CALL(cuptiDeviceGetChipName, CUpti_Device_GetChipName) { return p->pChipName = "GH100", CUPTI_SUCCESS; }

CALL(cuptiPmSamplingEnable, CUpti_PmSampling_Enable) {
  const CUptiResult result = take_counters(p->deviceIndex);
  if (!result) p->pPmSamplingObject = reinterpret_cast<CUpti_PmSampling_Object*>(&session);
  return result;
}
CALL(cuptiPmSamplingDisable, CUpti_PmSampling_Disable) { return give_counters_back(); }
CALL(cuptiPmSamplingSetConfig, CUpti_PmSampling_SetConfig) {
  CHECKED(CUpti_PmSampling_SetConfig);
  session.interval_ns = p->samplingInterval;
  return passes_of(p->pConfig, p->configSize) == 1 ? CUPTI_SUCCESS : CUPTI_ERROR_NOT_SUPPORTED;
}
CALL(cuptiPmSamplingStart, CUpti_PmSampling_Start) {
  session.timeless = false;
  session.next_ns = fake::now_ns() + session.interval_ns;
  return turn(true);
}
CALL(cuptiPmSamplingStop, CUpti_PmSampling_Stop) { return session.stopped_ns = fake::now_ns(), turn(false); }
CALL(cuptiPmSamplingGetCounterDataSize, CUpti_PmSampling_GetCounterDataSize) {
  return size_image(p->maxSamples, p->counterDataSize);
}
CALL(cuptiPmSamplingCounterDataImageInitialize, CUpti_PmSampling_CounterDataImage_Initialize) {
  return empty_image(p->pCounterData, p->counterDataSize);
}
// As on an H100: the first sample has no start, one after a stop covers the pause, and from a full
// image on they have no times.
CALL(cuptiPmSamplingDecodeData, CUpti_PmSampling_DecodeData) {
  CHECKED(CUpti_PmSampling_DecodeData);
  const uint64_t until_ns = session.on ? fake::now_ns() : session.stopped_ns;
  std::vector<fake::Work> works;
  std::ifstream file(fake::shared_file("work", session.device));
  for (fake::Work work; file.read(reinterpret_cast<char*>(&work), sizeof work);) works.push_back(work);
  Image& image = *reinterpret_cast<Image*>(p->pCounterDataImage);
  const size_t earlier = image.used;
  for (; session.next_ns <= until_ns && image.used < image.slots; session.next_ns += session.interval_ns) {
    Counts sum = counts_of({}, session.last_ns, session.next_ns);
    for (const fake::Work& work : works) {
      const Counts part = counts_of(work, session.last_ns, session.next_ns);
      sum.busy_ns += part.busy_ns, sum.sm_ns += part.sm_ns, sum.read_bytes += part.read_bytes;
    }
    sum.busy_ns = std::min(sum.busy_ns, sum.ns), sum.sm_ns = std::min(sum.sm_ns, sum.ns);
    image.counts[image.used++] = sum;
    session.last_ns = session.next_ns;
  }
  const bool full = session.next_ns <= until_ns;
  session.timeless |= full;
  for (size_t i = earlier; session.timeless && i < image.used; i++)
    image.counts[i].start_ns = image.counts[i].end_ns = 0;
  p->decodeStopReason = full ? CUPTI_PM_SAMPLING_DECODE_STOP_REASON_COUNTER_DATA_FULL
                             : CUPTI_PM_SAMPLING_DECODE_STOP_REASON_END_OF_RECORDS;
  return CUPTI_SUCCESS;
}
CALL(cuptiPmSamplingGetCounterDataInfo, CUpti_PmSampling_GetCounterDataInfo) {
  p->numTotalSamples = image_at(p->pCounterDataImage).slots;
  return p->numCompletedSamples = image_at(p->pCounterDataImage).used, CUPTI_SUCCESS;
}
CALL(cuptiPmSamplingCounterDataGetSampleInfo, CUpti_PmSampling_CounterData_GetSampleInfo) {
  const Counts& counts = image_at(p->pCounterDataImage).counts[p->sampleIndex];
  return p->startTimestamp = counts.start_ns, p->endTimestamp = counts.end_ns, CUPTI_SUCCESS;
}

CALL(cuptiRangeProfilerEnable, CUpti_RangeProfiler_Enable) {
  const CUptiResult result = take_counters(*reinterpret_cast<uint32_t*>(p->ctx));
  if (!result) p->pRangeProfilerObject = reinterpret_cast<CUpti_RangeProfiler_Object*>(&session);
  return result;
}
CALL(cuptiRangeProfilerDisable, CUpti_RangeProfiler_Disable) { return give_counters_back(); }
CALL(cuptiRangeProfilerGetCounterDataSize, CUpti_RangeProfiler_GetCounterDataSize) {
  return size_image(p->maxNumOfRanges, p->counterDataSize);
}
CALL(cuptiRangeProfilerCounterDataImageInitialize, CUpti_RangeProfiler_CounterDataImage_Initialize) {
  return empty_image(p->pCounterData, p->counterDataSize);
}
CALL(cuptiRangeProfilerSetConfig, CUpti_RangeProfiler_SetConfig) {
  CHECKED(CUpti_RangeProfiler_SetConfig);
  session.passes = passes_of(p->pConfig, p->configSize);
  session.image = reinterpret_cast<Image*>(p->pCounterDataImage);
  require(session.passes == 1 || p->replayMode == CUPTI_KernelReplay, "nobody replays the other passes");
  return CUPTI_SUCCESS;
}
CALL(cuptiRangeProfilerStart, CUpti_RangeProfiler_Start) { return fake::synchronise(), turn(true); }
CALL(cuptiRangeProfilerStop, CUpti_RangeProfiler_Stop) { return fake::synchronise(), turn(false); }
CALL(cuptiRangeProfilerDecodeData, CUpti_RangeProfiler_DecodeData) {
  if (session.on) return CUPTI_ERROR_INVALID_OPERATION;
  for (const Counts& counts : session.ranges) {
    const bool fits = session.image->used < session.image->slots;
    fits ? (void)(session.image->counts[session.image->used++] = counts) : (void)p->numOfRangeDropped++;
  }
  return session.ranges.clear(), CUPTI_SUCCESS;
}
CALL(cuptiRangeProfilerGetCounterDataInfo, CUpti_RangeProfiler_GetCounterDataInfo) {
  return p->numTotalRanges = image_at(p->pCounterDataImage).used, CUPTI_SUCCESS;
}
