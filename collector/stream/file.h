// A stream on disk. docs/capture.md gives the format.
#pragma once

#include <array>
#include <string>

#include "stream/rows.h"

namespace gputime {

using Chunks = std::array<std::string, kTableCount>;

// Lies at the head of the file and is rewritten in place, so that losses can be recorded on a full disk.
struct Status {
  uint64_t dropped;
  int32_t write_errno;
  int32_t finished;
};

// The file is open only during a write: a program may close every descriptor and reuse the numbers.
class File {
 public:
  // Creates a new file in the folder. Throws std::system_error if not even an empty one can be made.
  File(const std::string& folder, const std::string& api);

  // Appends all the chunks or none. Returns zero or an errno.
  int append(const Chunks& chunks);
  void set_status(const Status& status);

 private:
  bool would_crowd_disk(const Chunks& chunks) const;

  std::string path_;
  std::string unwritten_header_;
  uint64_t size_ = 0;
};

}  // namespace gputime
