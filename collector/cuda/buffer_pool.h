// The zeroed buffers that CUPTI writes records into. They are reused: CUPTI asks for one inside a launch,
// and fresh pages there made a launch 5% slower on an H100.
#pragma once

#include <cstddef>
#include <cstdint>

namespace gputime::cuda {

void lend_buffer(uint8_t** buffer, size_t* size, size_t* most_records);
void return_buffer(uint8_t* buffer, size_t size);

// Whether CUPTI does.
bool holds_buffers(uint64_t lent_before_ns = UINT64_MAX);
void forget_lent_buffers();

}  // namespace gputime::cuda
