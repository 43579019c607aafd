#include "ranges/ranges.h"

#include <algorithm>
#include <map>

#include "stream/source.h"
#include "stream/thread.h"

namespace gputime::ranges {
namespace {

// A program that never ends its ranges must not fill the memory.
constexpr size_t kMostOpen = 100'000;

struct Open {
  std::string name;
  Domain domain;
  uint64_t time_ns;
  uint32_t thread;
  bool pushed;
  int depth = 0;
  uint64_t below = 0;  // the range under it on its stack
  const Stream* written_in = nullptr;
};

class Marks : public Source {
 public:
  explicit Marks(Recording& recording) : Source(recording, "ranges") { start(); }

 private:
  void collect(bool) override {}
};

// The open ranges are kept, since a recording may begin or resume inside them.
struct Registry {
  std::mutex mutex;
  std::map<uint64_t, Open> open;
  const Recording* recording = nullptr;  // that the rest is of
  Marks* marks = nullptr;
  int chosen = 0;
  bool all_written = false;

  void write(uint64_t id, Open& range) {
    Stream& stream = marks->stream;
    range.written_in = &stream;
    stream.add(Opening{range.time_ns, id, stream.intern(range.name),
                       range.domain ? stream.intern(*range.domain) : 0, range.thread, range.pushed});
  }

  bool is_chosen(const Open& range) const { return recording && recording->range == range.name; }

  // Catches up with the recording, and says whether new ranges are to be written.
  bool update(bool opening) {
    Recording* now = Recording::current();
    if (std::exchange(recording, now) != now) {
      marks = nullptr;
      all_written = false;
      chosen = std::count_if(open.begin(), open.end(), [&](auto& entry) { return is_chosen(entry.second); });
    }
    if (!now || !now->is_on()) return all_written = false;
    if (all_written || (!opening && open.empty())) return marks;
    all_written = true;  // also if there is to be no stream
    if (!marks) marks = new Marks(*now);
    for (auto& [id, range] : open) {
      if (range.written_in != &marks->stream) write(id, range);
    }
    return true;
  }
};

std::atomic<Registry*> registry{nullptr};
std::atomic<uint64_t> last_id{0};

// No exception may reach the program.
template <class Work>
void with_registry(Work work) noexcept {
  Registry* kept = registry;
  if (!kept) return;
  try {
    const std::lock_guard lock(kept->mutex);
    work(*kept);
  } catch (const std::exception& error) {
    complain("NVTX", error.what());
  }
}

// Zero if the range is not kept.
uint64_t open(Domain domain, std::string_view name, bool pushed, int depth, uint64_t below) {
  uint64_t id = 0;
  with_registry([&](Registry& kept) {
    const bool writes = kept.update(true);
    if (kept.open.size() == kMostOpen) return writes ? kept.marks->stream.drop(1) : void();
    id = ++last_id;
    Open& range = kept.open[id] = {std::string(name), domain, now_ns(), thread_id(), pushed, depth, below};
    kept.chosen += kept.is_chosen(range);
    if (!writes) return;
    name_thread<Marks>(kept.marks->stream);
    kept.write(id, range);
  });
  return id;
}

// Only if it was opened at that depth. Gives the range that is on top from then on.
uint64_t close(uint64_t id, int depth) {
  uint64_t top = id;
  with_registry([&](Registry& kept) {
    const auto found = kept.open.find(id);
    if (found == kept.open.end() || found->second.depth != depth) return;
    kept.update(false);
    const Open& range = found->second;
    if (kept.marks && range.written_in == &kept.marks->stream) kept.marks->stream.add(Closing{now_ns(), id});
    kept.chosen -= kept.is_chosen(range);
    top = range.below;
    kept.open.erase(found);
  });
  return top;
}

// A thread's pushed ranges in one domain. Plain data, since ranges are also pushed while a thread exits.
struct Stack {
  Domain domain;
  int depth;
  uint64_t top;
};
thread_local Stack stacks[64];
thread_local int used_stacks = 0;

Stack* stack_of(Domain domain) {
  Stack* const end = stacks + used_stacks;
  Stack* found = std::find_if(stacks, end, [&](Stack& stack) { return stack.domain == domain; });
  if (found == end) found = std::find_if(stacks, end, [](Stack& stack) { return stack.depth == 0; });
  if (found == std::end(stacks)) return nullptr;
  used_stacks += found == end;
  found->domain = domain;
  return found;
}

}  // namespace

int push(Domain domain, std::string_view name) noexcept {
  Stack* stack = stack_of(domain);
  if (!stack) return -2;
  stack->top = open(domain, name, true, stack->depth + 1, stack->top) ?: stack->top;
  return stack->depth++;
}

int pop(Domain domain) noexcept {
  Stack* stack = stack_of(domain);
  if (!stack || stack->depth == 0) return -1;
  stack->top = close(stack->top, stack->depth);
  return --stack->depth;
}

uint64_t start(Domain domain, std::string_view name, bool pushed) noexcept {
  return open(domain, name, pushed, 0, 0) ?: UINT64_MAX;
}

void end(uint64_t range) noexcept { close(range, 0); }

void keep() noexcept {
  [[maybe_unused]] static const bool kept = [] {
    registry = new (std::nothrow) Registry;
    Recording::on_opening = [] {
      with_registry([](Registry& kept) { kept.all_written = false, kept.update(false); });
    };
    // A forked child may have inherited the registry locked.
    return pthread_atfork(nullptr, nullptr, [] { new (registry.load()) Registry; });
  }();
}

bool in_chosen_range() {
  const Recording* recording = Recording::current();
  if (!recording || !recording->range) return true;
  bool inside = false;
  with_registry([&](Registry& kept) { kept.update(false), inside = kept.chosen > 0; });
  return inside;
}

}  // namespace gputime::ranges
