#include "stream/source.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "stream/imports.h"
#include "stream/recorder.h"
#include "stream/thread.h"

namespace gputime {
namespace {

// A killed process loses this much finished work. Flushing CUPTI this often costs nothing measurable.
constexpr uint64_t kPeriodNs = 100'000'000;
// Between looks at the last work of a recording that is over.
constexpr uint64_t kSettlingPeriodNs = 2'000'000;
// A forced flush can hang, and so can a disk: the program's exit waits no longer than this.
constexpr uint64_t kExitWaitNs = 5'000'000'000;

std::atomic<Source*> newest{nullptr};

void wait_on(sem_t& semaphore, uint64_t most_ns) {
  const uint64_t wake_ns = now_ns(CLOCK_REALTIME) + most_ns;
  const timespec wake{time_t(wake_ns / 1'000'000'000), long(wake_ns % 1'000'000'000)};
  sem_timedwait(&semaphore, &wake);
}

[[noreturn]] void finish_and_exit(int status) {
  Source::finish_all();
  for (;;) syscall(SYS_exit_group, status);
}

}  // namespace

void Source::start() {
  pid_ = getpid();
  sem_init(&woken_, 0, 0);
  sem_init(&collected_, 0, 0);
  start_thread<&Source::keep_collecting>(this);
  recording.unfinished_streams++;
  try {
    start_thread<&Source::keep_writing>(this);
  } catch (const std::system_error&) {
    recording.unfinished_streams--;
    throw;
  }

  older_ = newest;
  while (!newest.compare_exchange_weak(older_, this)) {
  }
  // Registered after the vendor's library has loaded, so it runs before that library's destructors.
  // Handlers run newest first, as the sources lie in their list.
  atexit([] {
    Source* source = newest;
    if (!source) return;
    source->finish();
    newest = source->older_;
  });
  // Workers of Python's multiprocessing, among others, leave by _exit, which runs no exit handlers.
  redirect_imports([](std::string_view name) {
    return name == "_exit" || name == "_Exit" ? reinterpret_cast<void*>(finish_and_exit) : nullptr;
  });
}

void Source::keep_collecting() {
  for (bool ended = false; !ended;) {
    wait_on(woken_, std::clamp(recording.ns_to_next_edge(), kSettlingPeriodNs, kPeriodNs));
    const bool over = recording.is_over();
    stream.guarded([&] {
      recording.note_edges();
      if (!exiting_) collect(false);
    });
    ended = exiting_ || (over && (is_settled() || recording.is_overdue()));
    if (!ended) sem_post(&collected_);
  }
  // Detaching may wait for unfinished work, which the stream's end then must not.
  const bool detaches = !exiting_, settled = is_settled();
  stream.guarded([&] { recording.unfollow(stream); });
  stream.guarded([&] { collect(true); });
  if (detaches && settled) stream.guarded([&] { detach(); });
  all_collected_ = true;
  sem_post(&collected_);
  if (detaches && !settled) stream.guarded([&] { detach(); });
}

// Apart from collecting, so that a flush that stalls in the driver holds back no rows.
void Source::keep_writing() {
  stream.guarded([&] { stream.write(false); });
  for (bool last = false; !last;) {
    wait_on(collected_, kPeriodNs);
    last = all_collected_;
    stream.guarded([&] { stream.write(last); });
  }
  saved_ = true;
  if (--recording.unfinished_streams == 0 && !recording.helper.empty()) {
    recording.end(0);
    dismiss_helper(recording);
  }
  finished_ = true;
}

void Source::finish() {
  if (getpid() != pid_) return;  // inherited through fork, without its thread
  exiting_ = true;
  sem_post(&woken_);
  const timespec pause{0, 200'000};
  for (const uint64_t start = now_ns(); !finished_ && (saved_ || now_ns() - start < kExitWaitNs);)
    nanosleep(&pause, nullptr);
}

void Source::finish_all() {
  for (Source* source = newest; source; source = source->older_) source->finish();
}

void Source::wake_all() {
  for (Source* source = newest; source; source = source->older_) {
    if (!source->all_collected_) sem_post(&source->woken_);
  }
}

void complain(const char* api, const char* cause) noexcept {
  dprintf(STDERR_FILENO, "gputime: the %s work of process %d is not recorded: %s\n", api, getpid(), cause);
}

}  // namespace gputime
