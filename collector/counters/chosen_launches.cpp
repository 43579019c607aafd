#include "counters/chosen_launches.h"

#include <unistd.h>

#include <sstream>

#include "ranges/ranges.h"
#include "stream/recorder.h"

namespace gputime::counters {
namespace {

constexpr int kAnswerWaitS = 10;
// The recorder gives up on its turn at the counters before this.
constexpr int kTurnWaitS = 120;

}  // namespace

std::optional<ChosenLaunches::Choice> ChosenLaunches::choose(const std::string& name, const void* build,
                                                             const std::function<Shape()>& shape_of) {
  if (!is_recorded() || !ranges::in_chosen_range()) return {};
  const auto [entry, is_new] = kernels_.try_emplace(name);
  Kernel& kernel = entry->second;
  if (is_new) {
    try {
      std::istringstream(ask_recorder({"kernel", name}, kAnswerWaitS)) >> kernel.first >> kernel.end;
    } catch (const std::runtime_error& refusal) {
      pass_over(name, refusal.what());
    }
  }
  if (kernel.end == 0) return {};
  Shape shape = shape_of();
  shape.context = 0;
  std::string key(reinterpret_cast<const char*>(&shape), sizeof shape);
  key.append(reinterpret_cast<const char*>(&build), sizeof build);
  const auto [found, is_new_shape] = kernel.by_shape.try_emplace(key, Series{series_count_, 0});
  series_count_ += is_new_shape;
  const uint64_t launch = found->second.launches++;
  if (launch < kernel.first) return {};
  return Choice{found->second.number, launch < kernel.end};
}

void ChosenLaunches::pass_over(std::string_view kernel, std::string_view reason) {
  const Text name = stream_.intern(kernel), why = stream_.intern(reason);
  if (passed_over_.emplace(name, why).second) stream_.add(Unmeasured{name, why});
}

std::string ChosenLaunches::plan(const char* api, const std::string& uuid, const Gpu& gpu) {
  return ask_recorder({"plan", api, uuid, gpu.chip}, kTurnWaitS);
}

std::string ChosenLaunches::plan_sampling(const std::string& uuid) {
  return ask_recorder({"sample", uuid, std::to_string(getpid())}, kTurnWaitS);
}

void ChosenLaunches::require_no_strangers(const std::string& uuid) {
  ask_recorder({"alone", uuid}, kAnswerWaitS);
}

void ChosenLaunches::add(uint64_t call, const Gpu& gpu, const MetricSet& metrics, const Values& values) {
  std::vector<Metric> rows{{call, stream_.intern("dram_peak_bytes_per_s"), gpu.dram_peak_bytes_per_s}};
  for (size_t i = 0; i < values.size(); i++)
    rows.push_back({call, stream_.intern(metrics.names[i]), values[i]});
  stream_.add(rows.data(), rows.size());
}

}  // namespace gputime::counters
