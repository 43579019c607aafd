#pragma once

#include <string>

namespace gputime {

// Sixteen bytes as NVML and nvidia-smi spell them, so that CUDA, OpenCL and NVML name a device alike.
inline std::string uuid_text(const void* bytes) {
  std::string text = "GPU";
  for (int i = 0; i < 16; i++) {
    const unsigned char byte = static_cast<const unsigned char*>(bytes)[i];
    if (i == 0 || i == 4 || i == 6 || i == 8 || i == 10) text += '-';
    text += {"0123456789abcdef"[byte >> 4], "0123456789abcdef"[byte & 15]};
  }
  return text;
}

}  // namespace gputime
