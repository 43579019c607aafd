#include "counters/pc_sampler.h"

#include <array>

// As GPUTIME_PARAMS, for this interface's way to name sizes.
#define GPUTIME_PC_PARAMS(Type, name) \
  Type name{};                        \
  name.size = Type##Size;             \
  name.ctx = context

namespace gputime::counters {
namespace {

constexpr size_t kPlaces = 2048;
// Samples are lost for good once this overflows. It holds a second of a busy H100's at the default period.
constexpr size_t kHardwareBytes = 256 << 20;
constexpr uint32_t kReadEveryMs = 20;

}  // namespace

PcSampler::Buffer::Buffer(size_t count, size_t reasons) : stalls(count * reasons), places(count) {
  for (size_t i = 0; i < count; i++) {
    places[i].size = sizeof places[i];
    places[i].stallReason = &stalls[i * reasons];
  }
  data.size = sizeof data;
  data.collectNumPcs = count;
  data.pPcData = places.data();
}

PcSampler::PcSampler(Stream& stream, CUcontext context, uint32_t period) : context(context) {
  GPUTIME_PC_PARAMS(CUpti_PCSamplingEnableParams, enabled);
  GPUTIME_CALL(cuptiPCSamplingEnable, enabled);
  enabled_.reset(context);
  const size_t reasons = name_reasons(stream);
  cuptis_ = std::make_unique<Buffer>(kPlaces, reasons);
  ours_ = std::make_unique<Buffer>(kPlaces, reasons);

  std::vector<CUpti_PCSamplingConfigurationInfo> settings;
#define GPUTIME_SET(TYPE, field, value)                                                     \
  settings.emplace_back().attributeType = CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_##TYPE; \
  settings.back().attributeData.field##Data.field = value
  GPUTIME_SET(SAMPLING_PERIOD, samplingPeriod, period);
  GPUTIME_SET(SAMPLING_DATA_BUFFER, samplingDataBuffer, &cuptis_->data);
  GPUTIME_SET(COLLECTION_MODE, collectionMode, CUPTI_PC_SAMPLING_COLLECTION_MODE_CONTINUOUS);
  // Without a stop, the last samples come only as CUPTI ends, and only as many as fit one buffer.
  GPUTIME_SET(ENABLE_START_STOP_CONTROL, enableStartStopControl, 1);
  GPUTIME_SET(HARDWARE_BUFFER_SIZE, hardwareBufferSize, kHardwareBytes);
  GPUTIME_SET(WORKER_THREAD_PERIODIC_SLEEP_SPAN, workerThreadPeriodicSleepSpan, kReadEveryMs);
  GPUTIME_PC_PARAMS(CUpti_PCSamplingConfigurationInfoParams, config);
  config.numAttributes = settings.size();
  config.pPCSamplingConfigurationInfo = settings.data();
  GPUTIME_CALL(cuptiPCSamplingSetConfigurationAttribute, config);
}

size_t PcSampler::name_reasons(Stream& stream) {
  size_t count = 0;
  GPUTIME_PC_PARAMS(CUpti_PCSamplingGetNumStallReasonsParams, counted);
  counted.numStallReasons = &count;
  GPUTIME_CALL(cuptiPCSamplingGetNumStallReasons, counted);

  std::vector<uint32_t> numbers(count);
  std::vector<std::array<char, CUPTI_STALL_REASON_STRING_SIZE>> texts(count);
  std::vector<char*> names;
  for (auto& text : texts) names.push_back(text.data());
  GPUTIME_PC_PARAMS(CUpti_PCSamplingGetStallReasonsParams, named);
  named.numStallReasons = count;
  named.stallReasonIndex = numbers.data();
  named.stallReasons = names.data();
  GPUTIME_CALL(cuptiPCSamplingGetStallReasons, named);
  for (size_t i = 0; i < count; i++) {
    // The others count the same samples again.
    const std::string_view name = names[i];
    if (name.find("_stalled_") != name.npos && name.find("_not_issued") == name.npos)
      reasons_[numbers[i]] = stream.intern(name);
  }
  return count;
}

void PcSampler::Disable::operator()(CUcontext context) const {
  const Current current(context);
  GPUTIME_PC_PARAMS(CUpti_PCSamplingDisableParams, params);
  perfworks().cuptiPCSamplingDisable(&params);
}

void PcSampler::start() {
  GPUTIME_PC_PARAMS(CUpti_PCSamplingStartParams, params);
  GPUTIME_CALL(cuptiPCSamplingStart, params);
}

void PcSampler::stop() {
  const Current current(context);
  GPUTIME_PC_PARAMS(CUpti_PCSamplingStopParams, params);
  GPUTIME_CALL(cuptiPCSamplingStop, params);
}

bool PcSampler::drain(Tallies& tallies) {
  const CUpti_PCSamplingData& data = ours_->data;
  bool whole = true;
  do {
    GPUTIME_PC_PARAMS(CUpti_PCSamplingGetDataParams, params);
    params.pcSamplingData = &ours_->data;
    const CUptiResult result = perfworks().cuptiPCSamplingGetData(&params);
    if (result == CUPTI_ERROR_OUT_OF_MEMORY) return false;
    check(result, "cuptiPCSamplingGetData");
    whole &= data.droppedSamples == 0;
    // These have no place: they are in CUPTI's tracing code, or in functions that were compiled apart.
    tallies.add({0, 0, 0, 0, tallies.stream.intern("elsewhere"), data.nonUsrKernelsTotalSamples});

    std::vector<const char*> names;
    for (size_t i = 0; i < data.totalNumPcs; i++) names.push_back(data.pPcData[i].functionName);
    const std::vector<Text> functions = tallies.take_names(names);
    for (size_t i = 0; i < data.totalNumPcs; i++) {
      const CUpti_PCSamplingPCData& place = data.pPcData[i];
      for (size_t j = 0; j < place.stallReasonCount; j++) {
        const auto reason = reasons_.find(place.stallReason[j].pcSamplingStallReasonIndex);
        if (reason == reasons_.end()) continue;
        tallies.add({0, uint32_t(place.cubinCrc), functions[i], uint32_t(place.pcOffset), reason->second,
                     place.stallReason[j].samples});
      }
    }
  } while (data.totalNumPcs > 0 || data.remainingNumPcs > 0);
  return whole;
}

}  // namespace gputime::counters
