// Counts by instruction, added up here so that a stream grows with time and not with launches.
#pragma once

#include <vector>

#include "stream/stream.h"

namespace gputime::counters {

class Tallies {
 public:
  explicit Tallies(Stream& stream) : stream(stream) {}

  // The ids of the function names in a batch of CUPTI's records. Frees the names if they are copies.
  std::vector<Text> take_names(const std::vector<const char*>& names);
  void add(const Tally& tally);
  // Moves them into the stream.
  void save();
  // Whether they fill a good part of what the stream takes at once.
  bool are_many() const;

  Stream& stream;

 private:
  struct Place {
    size_t operator()(const Tally& tally) const;
    bool operator()(const Tally& one, const Tally& other) const;
  };

  std::unordered_map<Tally, uint64_t, Place, Place> sums_;
};

}  // namespace gputime::counters
