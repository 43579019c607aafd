#include "stream/helper.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <vector>

#include "stream/stream.h"

namespace gputime {
namespace {

constexpr uint64_t kStartWaitNs = 60'000'000'000;

// It forks, so that the program has no child that it does not know. The program's folder and Python
// variables must not decide what it imports.
constexpr const char* kBootstrap =
    "import os, sys\n"
    "if os.fork(): os._exit(0)\n"
    "sys.path[:] = [*filter(None, sys.path), sys.argv[1].rsplit('/', 3)[0]]\n"
    "from gputime.cli.helper import for_the_log\n"
    "for_the_log(int(sys.argv[2]))";

// Zero or an errno.
int spawn(const char* python, int output) {
  Dl_info self;
  dladdr(kBootstrap, &self);
  const std::string pid = std::to_string(getpid());
  const char* arguments[] = {python, "-E", "-c", kBootstrap, self.dli_fname, pid.c_str(), nullptr};
  std::vector<char*> variables;
  for (char** entry = environ; *entry; entry++) {
    if (strncmp(*entry, "LD_PRELOAD=", 11) != 0) variables.push_back(*entry);
  }
  variables.push_back(nullptr);

  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawnattr_t options;
  posix_spawnattr_init(&options);
  sigset_t none, all;
  sigemptyset(&none);
  sigfillset(&all);
  posix_spawnattr_setsigmask(&options, &none);
  posix_spawnattr_setsigdefault(&options, &all);
  posix_spawnattr_setflags(&options, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
  pid_t child;
  const int error =
      posix_spawn(&child, python, &files, &options, const_cast<char**>(arguments), variables.data());
  posix_spawnattr_destroy(&options);
  posix_spawn_file_actions_destroy(&files);
  while (error == 0 && waitpid(child, nullptr, 0) < 0 && errno == EINTR) {
  }
  return error;
}

// The helper ends its answer with an empty variable. Empty if it does not get that far.
std::string read_answer(int fd) {
  std::string answer;
  for (const uint64_t start_ns = now_ns(); now_ns() - start_ns < kStartWaitNs;) {
    pollfd readable{fd, POLLIN, 0};
    if (poll(&readable, 1, 100) <= 0) continue;
    char part[4096];
    const ssize_t size = read(fd, part, sizeof part);
    if (size <= 0) break;
    answer.append(part, size);
    if (answer.find(std::string_view("\0\0", 2)) != answer.npos) return answer;
  }
  return "";
}

}  // namespace

// The helper judges the value, so that a wrong one is said aloud.
bool log_is_asked() {
  for (const char* name : {"CUDA_PROFILE", "COMPUTE_PROFILE"}) {
    const char* value = getenv(name);
    if (value && value[strspn(value, "0 \t\r\n")]) return true;
  }
  return false;
}

std::string start_helper() {
  const char* python = getenv("GPUTIME_PYTHON");
  std::string cause = "GPUTIME_PYTHON is not set", answer;
  if (int ends[2]; python && pipe2(ends, O_CLOEXEC) == 0) {
    const int error = spawn(python, ends[1]);
    close(ends[1]);
    if (error == 0) answer = read_answer(ends[0]);
    close(ends[0]);
    cause = std::string("GPUTIME_PYTHON does not run gputime (") + python + ": " +
            (error ? strerror(error) : "it gave no answer") + ")";
  } else if (python) {
    cause = strerror(errno);
  }
  if (answer.empty()) {
    dprintf(STDERR_FILENO, "gputime: no log is written: %s. Arm it again with: eval \"$(gputime env)\"\n",
            cause.c_str());
  }
  return answer.find("GPUTIME_STREAMS=") == answer.npos ? "" : answer;
}

}  // namespace gputime
