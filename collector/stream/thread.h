#pragma once

#include <pthread.h>

#include <csignal>
#include <system_error>
#include <utility>

#include "stream/stream.h"

namespace gputime {

// Runs self->Body() on a thread that takes none of the program's signals, nor the SIGXFSZ that its own
// writes may cause.
template <auto Body, class Self>
void start_thread(Self* self) {
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pthread_t thread;
  const auto body = [](void* self) -> void* {
    (static_cast<Self*>(self)->*Body)();
    return nullptr;
  };
  const int error = pthread_create(&thread, nullptr, body, self);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (error != 0) throw std::system_error(error, std::generic_category(), "cannot start a thread");
  pthread_setname_np(thread, "gputime");
  pthread_detach(thread);
}

// As CUPTI's records have it.
inline uint32_t thread_id() { return uint32_t(pthread_self()); }

// Adds a Thread row for this thread, once for each stream of the user.
template <class User>
void name_thread(Stream& stream) {
  thread_local const Stream* named_in = nullptr;
  if (std::exchange(named_in, &stream) == &stream) return;
  char name[16] = {};
  pthread_getname_np(pthread_self(), name, sizeof name);
  stream.add(Thread{thread_id(), stream.intern(name)});
}

}  // namespace gputime
