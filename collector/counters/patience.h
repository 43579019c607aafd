// Waiting for the GPU without hanging in silence. The recorder speaks up, and says when to give up.
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

namespace gputime::counters {

// `awaited` is "earlier work" or "launch"; or, where only the program's end can end the wait, "stuck launch"
// or "stuck sampler".
// Throws, with the reason, if the wait has been too long.
void require_patience(const char* awaited, std::string_view kernel, uint64_t waited_ns);

// Polls until `ended`, or throws.
void await(const char* awaited, std::string_view kernel, const std::function<bool()>& ended);

}  // namespace gputime::counters
