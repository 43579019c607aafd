// The ranges that the program marks. They have a stream of their own, as they serve CUDA and OpenCL alike.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace gputime::ranges {

// A name that lives as long as the process. Null is the default domain.
using Domain = const std::string*;

// Both give the range's depth on this thread and in its domain, as NVTX does.
int push(Domain domain, std::string_view name) noexcept;
int pop(Domain domain) noexcept;

// A range that any thread may end. A pushed one is of its thread, even so.
uint64_t start(Domain domain, std::string_view name, bool pushed) noexcept;
void end(uint64_t range) noexcept;

// Until this is called, ranges are not kept.
void keep() noexcept;

// Whether a range of the name that --range chose is open on any thread, as frameworks launch from threads of
// their own. True if none was chosen.
bool in_chosen_range();

}  // namespace gputime::ranges
