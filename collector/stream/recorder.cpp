#include "stream/recorder.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <stdexcept>

#include "stream/stream.h"

namespace gputime {
namespace {

constexpr int kSamplerWaitS = 2, kHelperWaitS = 300;
constexpr size_t kMostAnswerBytes = 128 << 10;

// One for each question, because programs close descriptors that they do not know.
struct Socket {
  const int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  ~Socket() { close(fd); }
};

std::string ask(const std::string& name, std::initializer_list<std::string_view> words, int wait_s) {
  std::string question;
  for (const auto word : words) (question += word) += '\0';
  sockaddr_un address{AF_UNIX, {}};
  strncpy(address.sun_path + 1, name.c_str(), sizeof address.sun_path - 2);  // an abstract name
  const socklen_t size = offsetof(sockaddr_un, sun_path) + 1 + strlen(address.sun_path + 1);

  const Socket line;
  std::string answer(kMostAnswerBytes, '\0');
  ssize_t received = -1;
  if (!name.empty() && connect(line.fd, reinterpret_cast<sockaddr*>(&address), size) == 0 &&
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

}  // namespace

std::string ask_recorder(std::initializer_list<std::string_view> words, int wait_s) {
  const Recording* recording = Recording::current();
  return ask(recording ? recording->recorder : "", words, wait_s);
}

void tell_sampler(std::initializer_list<std::string_view> words) noexcept {
  try {
    if (depth() == Depth::kDefault) ask_recorder(words, kSamplerWaitS);
  } catch (const std::exception&) {  // the capture shows what the samples cover
  }
}

void dismiss_helper(const Recording& recording) noexcept {
  try {
    ask(recording.helper, {"ended"}, kHelperWaitS);
  } catch (const std::exception&) {
    dprintf(STDERR_FILENO,
            "gputime: the log may be incomplete, as its writer has stopped. To get all of it: "
            "gputime report --format legacy\n");
  }
}

}  // namespace gputime
