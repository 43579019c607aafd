// What CUDA and OpenCL share in the depths: which launches are measured, and the rows that they leave.
// Its user holds one lock around all of it.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>

#include "counters/metric_set.h"
#include "stream/stream.h"

namespace gputime::counters {

class ChosenLaunches {
 public:
  explicit ChosenLaunches(Stream& stream) : stream_(stream) {}

  struct Choice {
    uint32_t series;  // the launches of its kernel with its shape
    bool wanted;      // if not, the series has had its turn
  };
  // Counts a launch. Gives nothing for one that must not run alone. `build` tells kernels of one name apart.
  std::optional<Choice> choose(const std::string& kernel, const void* build,
                               const std::function<Shape()>& shape_of);
  // Records why a launch of the kernel is not measured; with no name, of any kernel. The reason is a
  // sentence, or a key of vendors/nvidia/refusals.py.
  void pass_over(std::string_view kernel, std::string_view reason);

  // The names of the metrics for this GPU, once it is our turn at its counters.
  std::string plan(const char* api, const std::string& uuid, const Gpu& gpu);
  // The same for PC sampling: the period, and whether launches are chosen.
  static std::string plan_sampling(const std::string& uuid);
  // Throws if a process that is not recorded uses the GPU.
  static void require_no_strangers(const std::string& uuid);
  void add(uint64_t call, const Gpu& gpu, const MetricSet& metrics, const Values& values);

 private:
  struct Series {
    uint32_t number;
    uint64_t launches;
  };
  struct Kernel {
    uint64_t first = 0, end = 0;  // the launches of each series that are measured
    std::unordered_map<std::string, Series> by_shape;
  };

  Stream& stream_;
  std::unordered_map<std::string, Kernel> kernels_;
  uint32_t series_count_ = 0;
  std::set<std::pair<Text, Text>> passed_over_;
};

}  // namespace gputime::counters
