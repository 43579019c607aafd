// One API's recording in one process: its stream, and the threads that save it until the recording ends.
#pragma once

#include <semaphore.h>
#include <sys/types.h>

#include "stream/recording.h"

namespace gputime {

// A source is never destroyed, as the driver's threads may call it while the process exits.
class Source {
 public:
  Recording& recording;
  Stream stream;

  // Saves what is left and marks the streams finished. Safe in a signal handler.
  static void finish_all();
  // Has each source see at once that its recording is over.
  static void wake_all();

 protected:
  Source(Recording& recording, const char* api) : recording(recording), stream(recording.streams, api) {}
  virtual ~Source() = default;

  // Starts the threads, which run until the recording is over, and has the process wait for them at exit.
  void start();

  // Moves finished work into the stream; on the last call, unfinished work too.
  virtual void collect(bool last) = 0;
  // Whether the last `collect` left no work unfinished.
  virtual bool is_settled() const { return true; }
  // After the last `collect`, in a process that runs on.
  virtual void detach() {}

 private:
  void keep_collecting();
  void keep_writing();
  void finish();

  pid_t pid_ = 0;
  sem_t woken_, collected_;
  std::atomic<bool> exiting_{false}, all_collected_{false}, saved_{false}, finished_{false};
  Source* older_ = nullptr;
};

// Says on stderr that an API goes unrecorded, for when there is no stream to say it in.
void complain(const char* api, const char* cause) noexcept;

}  // namespace gputime
