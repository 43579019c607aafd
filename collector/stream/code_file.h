// A file in the recording's folder of code. This needs no C++ library, so that nvrtc.cpp can use it.
#pragma once

#include <fcntl.h>
#include <limits.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <initializer_list>
#include <string_view>

namespace gputime {

// The file appears whole or not at all; the report says what it then lacks.
inline void save_code(const char* streams, uint64_t id, const char* suffix,
                      std::initializer_list<std::string_view> parts) {
  char path[PATH_MAX], draft[PATH_MAX + 32];
  if (!streams || snprintf(path, sizeof path, "%s/code/%lu.%s", streams, id, suffix) >= PATH_MAX) return;
  rlimit limit{};
  size_t bytes = 0;
  for (const std::string_view part : parts) bytes += part.size();
  // A write past the limit would end the program with a signal.
  if (access(path, F_OK) == 0 || (getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes > limit.rlim_cur)) return;
  snprintf(draft, sizeof draft, "%s.%ld", path, syscall(SYS_gettid));
  const int fd = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  if (fd < 0) return;
  bool whole = true;
  for (std::string_view rest : parts) {
    while (whole && !rest.empty()) {
      const ssize_t written = write(fd, rest.data(), rest.size());
      if (written > 0) rest.remove_prefix(written);
      whole = written > 0 || errno == EINTR;
    }
  }
  if (close(fd) != 0 || !whole || rename(draft, path) != 0) unlink(draft);
}

}  // namespace gputime
