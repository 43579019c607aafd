// What only the driver can say: a kernel's local memory, and why a call failed.
#pragma once

#include <optional>

#include "cuda/vendor.h"
#include "stream/stream.h"

namespace gputime::cuda {

std::optional<int> attribute_of(void* handle, CUfunction_attribute attribute);

// For a handle that is none, the name in a launch's callback is a wild pointer.
bool is_kernel(void* handle);

// Adds a Function row the first time. The handle is a CUfunction or, as the runtime passes it, a CUkernel.
void describe_function(Stream& stream, void* handle, const char* name);

// Before the first of a new stream.
void forget_functions();

// Copies the driver's error log into the stream, until it is given another or none.
void watch_driver_log(Stream* stream);

}  // namespace gputime::cuda
