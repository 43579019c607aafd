// What activity records lack: a kernel's local memory, and which kernel a failed launch meant.
#pragma once

#include "cuda/vendor.h"
#include "stream/stream.h"

namespace gputime::cuda {

void watch_launches();

// Takes any driver call that has returned, and ignores those that watch_launches did not ask for.
void on_launch_call(Stream& stream, CUpti_CallbackId id, const CUpti_CallbackData& call);

// Copies the driver's error log, which says why a call failed, into the stream.
void watch_driver_log(Stream& stream);

}  // namespace gputime::cuda
