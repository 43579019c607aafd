#include "callers/callers.h"

#include <link.h>

#include <climits>
#include <cstdlib>
#include <utility>

namespace gputime::callers {
namespace {

// About 30 MiB. Past this, all stacks are learned anew.
constexpr size_t kMostKnown = 500'000;

struct Binary {
  uintptr_t address;
  const char* path = nullptr;
  uintptr_t base = 0;
  NativeStacks::Span segment{};
};

// Unlike dladdr, this searches no symbols.
Binary binary_at(uintptr_t address) {
  Binary found{address};
  const auto look = [](dl_phdr_info* binary, size_t, void* data) {
    Binary& found = *static_cast<Binary*>(data);
    for (int i = 0; i < binary->dlpi_phnum; i++) {
      const ElfW(Phdr) & segment = binary->dlpi_phdr[i];
      const uintptr_t start = binary->dlpi_addr + segment.p_vaddr;
      if (segment.p_type != PT_LOAD || found.address - start >= segment.p_memsz) continue;
      found = {found.address,
               *binary->dlpi_name ? binary->dlpi_name : "/proc/self/exe",
               binary->dlpi_addr,
               {start, start + segment.p_memsz}};
      return 1;
    }
    return 0;
  };
  dl_iterate_phdr(look, &found);
  return found;
}

uint64_t binaries_unloaded() {
  uint64_t count = 0;
  const auto first = [](dl_phdr_info* binary, size_t, void* count) {
    return *static_cast<uint64_t*>(count) = binary->dlpi_subs, 1;
  };
  dl_iterate_phdr(first, &count);
  return count;
}

}  // namespace

Callers::Callers(Stream& stream) : stream_(stream) {
  if (python_.interpreter) interpreter_ = binary_at(uintptr_t(python_.interpreter)).segment;
  if (!python_.unknown_version.empty()) stream.note("unknown python", python_.unknown_version);
}

void Callers::note(uint64_t call) {
  const std::lock_guard lock(mutex_);
  // Another binary may now lie where one was unloaded.
  const uint64_t unloaded = binaries_unloaded();
  if (std::exchange(unloaded_, unloaded) != unloaded ||
      native_.size() + stacks_.size() + places_.size() > kMostKnown)
    unlearn();
  python_.read_frames(frames_);
  const uint32_t native = native_.present(frames_.empty() ? NativeStacks::Span{} : interpreter_);
  uint64_t key = mixed(0, native);
  for (const Python::Frame& frame : frames_) key = mixed(key, frame.key);
  uint32_t& stack = stacks_[key];
  if (stack == 0) stack = add_stack(native);
  stream_.add(Caller{call, stack});
}

void Callers::forget() {
  const std::lock_guard lock(mutex_);
  unlearn();
}

void Callers::unlearn() {
  native_ = {};
  for (auto* known : {&stacks_, &places_}) std::exchange(*known, {});
}

template <class Describe>
uint32_t Callers::place_for(uint64_t key, Describe describe) {
  uint32_t& id = places_[key];
  if (id == 0) stream_.add(describe(id = ++last_id_));
  return id;
}

uint32_t Callers::add_stack(uint32_t native) {
  const uint32_t stack = ++last_id_;
  std::vector<Frame> rows;
  for (const uintptr_t address : native_.addresses_of(native)) {
    if (!frames_.empty() && interpreter_.start <= address && address < interpreter_.end) break;
    rows.push_back({stack, place_for(address, [&](uint32_t id) {
                      const Binary binary = binary_at(address);
                      char path[PATH_MAX];
                      const char* file = binary.path && realpath(binary.path, path) ? path : binary.path;
                      // The address before the return address is in the call itself.
                      return Place{id, stream_.intern(file), 0, kUnknown, address - 1 - binary.base};
                    })});
  }
  for (const Python::Frame& frame : frames_) {
    rows.push_back({stack, place_for(frame.key, [&](uint32_t id) {
                      const Python::Line line = python_.line_of(frame);
                      return Place{id, stream_.intern(line.file), stream_.intern(line.function), line.number,
                                   0};
                    })});
  }
  if (!rows.empty()) stream_.add(rows.data(), rows.size());
  return stack;
}

}  // namespace gputime::callers
