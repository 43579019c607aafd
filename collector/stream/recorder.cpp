#include "stream/recorder.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <stdexcept>

#include "stream/stream.h"

namespace gputime {
namespace {

constexpr int kSamplerWaitS = 2;
constexpr size_t kMostAnswerBytes = 128 << 10;

// One for each question, because programs close descriptors that they do not know.
struct Socket {
  const int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  ~Socket() { close(fd); }
};

}  // namespace

std::string ask_recorder(std::initializer_list<std::string_view> words, int wait_s) {
  std::string question;
  for (const auto word : words) (question += word) += '\0';
  const char* name = getenv("GPUTIME_RECORDER");
  sockaddr_un address{AF_UNIX, {}};
  strncpy(address.sun_path + 1, name ? name : "", sizeof address.sun_path - 2);  // an abstract name
  const socklen_t size = offsetof(sockaddr_un, sun_path) + 1 + strlen(address.sun_path + 1);

  const Socket line;
  std::string answer(kMostAnswerBytes, '\0');
  ssize_t received = -1;
  if (connect(line.fd, reinterpret_cast<sockaddr*>(&address), size) == 0 &&
      send(line.fd, question.data(), question.size(), MSG_NOSIGNAL) > 0) {
    pollfd readable{line.fd, POLLIN, 0};
    const uint64_t end_ns = now_ns() + wait_s * 1'000'000'000ull;
    while (poll(&readable, 1, 100) <= 0 && now_ns() < end_ns) {
    }
    received = recv(line.fd, answer.data(), answer.size(), 0);
  }
  if (received <= 0) throw std::runtime_error("gputime had ended, or was out of the program's reach.");
  const std::string text = answer.substr(1, received - 1);
  if (answer[0] != '+') throw std::runtime_error(text);
  return text;
}

void tell_sampler(std::initializer_list<std::string_view> words) noexcept {
  try {
    if (getenv("GPUTIME_RECORDER") && depth() == Depth::kDefault) ask_recorder(words, kSamplerWaitS);
  } catch (const std::exception&) {  // the capture shows what the samples cover
  }
}

Depth depth() {
  static const Depth asked = [] {
    const std::string_view name = getenv("GPUTIME_DEPTH") ?: "";
    return name == "counters"       ? Depth::kCounters
           : name == "instructions" ? Depth::kInstructions
           : name == "hotspots"     ? Depth::kHotspots
                                    : Depth::kDefault;
  }();
  return asked;
}

}  // namespace gputime
