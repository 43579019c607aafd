// Questions to the recorder, which makes in Python each decision that need not be made here.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

#include "stream/recording.h"

namespace gputime {

// The answer to the words. Throws, with the reason, if the recorder refuses or does not answer in time.
std::string ask_recorder(std::initializer_list<std::string_view> words, int wait_s);

// For a recorder that samples counters: waits briefly while it acts on the words.
void tell_sampler(std::initializer_list<std::string_view> words) noexcept;

// Waits while the recording's helper completes the log and the capture.
void dismiss_helper(const Recording& recording) noexcept;

}  // namespace gputime
