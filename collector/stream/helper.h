// CUDA_PROFILE=1 with no gputime in front: the recorder is then started from here, as cli/helper.py.
#pragma once

#include <string>

namespace gputime {

bool log_is_asked();

// The variables of the recording, each ended by a zero byte. Empty if there is none, which has been said.
std::string start_helper();

}  // namespace gputime
