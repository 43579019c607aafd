// The calling thread's Python frames, read without the GIL: to take it inside a launch could deadlock. A
// thread's own frames do not change while it is in a native call.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace gputime::callers {

class Python {
 public:
  struct Frame {
    const char* code;
    int offset;    // in its bytecode
    uint64_t key;  // of the two, and of what tells the code from an earlier one at its address
  };
  struct Line {
    std::string file, function;
    int number;
  };

  Python();

  // An address in the interpreter's binary, or null if the process has none.
  const void* interpreter = nullptr;
  // Empty unless there is one whose frames cannot be read.
  std::string unknown_version;

  // Innermost first.
  void read_frames(std::vector<Frame>& frames) const;
  Line line_of(const Frame& frame) const;

 private:
  struct Layout;
  std::string text_of(const void* string) const;

  const Layout* layout_ = nullptr;
  const char* code_type_ = nullptr;
  size_t file_at_ = 0, name_at_ = 0, first_line_at_ = 0, bytecode_at_ = 0;
  int (*is_initialized_)() = nullptr;
  const char* (*thread_state_)() = nullptr;
  int (*line_at_)(const void*, int) = nullptr;
  long (*length_)(const void*) = nullptr;
  uint32_t (*character_)(const void*, long) = nullptr;
};

inline uint64_t mixed(uint64_t key, uint64_t part) {
  key = (key ^ part) * 0x9E3779B97F4A7C15;
  return key ^ key >> 29;
}

}  // namespace gputime::callers
