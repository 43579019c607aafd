#include "counters/tallies.h"

#include <cstring>
#include <unordered_set>

namespace gputime::counters {
namespace {

constexpr size_t kManyRows = 200'000;

std::string_view place_of(const Tally& tally) {
  return {reinterpret_cast<const char*>(&tally), offsetof(Tally, value)};
}

}  // namespace

size_t Tallies::Place::operator()(const Tally& tally) const {
  return std::hash<std::string_view>()(place_of(tally));
}

bool Tallies::Place::operator()(const Tally& one, const Tally& other) const {
  return place_of(one) == place_of(other);
}

// CUPTI's headers say that records may share a name with each other and with CUPTI. 12.9 and 13.4 make a
// copy for each record instead, a megabyte for each launch that is counted.
std::vector<Text> Tallies::take_names(const std::vector<const char*>& names) {
  std::vector<Text> ids;
  bool repeats = false;
  for (size_t i = 0; i < names.size(); i++) {
    const bool same = i > 0 && names[i] && names[i - 1] && strcmp(names[i], names[i - 1]) == 0;
    ids.push_back(same ? ids.back() : stream.intern(names[i]));
    repeats |= same;
  }
  if (repeats && std::unordered_set(names.begin(), names.end()).size() == names.size()) {
    for (const char* name : names) free(const_cast<char*>(name));
  }
  return ids;
}

void Tallies::add(const Tally& tally) {
  if (tally.value > 0) sums_[tally] += tally.value;
}

bool Tallies::are_many() const { return sums_.size() > kManyRows; }

void Tallies::save() {
  std::vector<Tally> rows;
  for (const auto& [place, sum] : sums_) rows.emplace_back(place).value = sum;
  sums_.clear();
  if (!rows.empty()) stream.add(rows.data(), rows.size());
}

}  // namespace gputime::counters
