// CUPTI's activity records, copied into rows.
#pragma once

#include <array>

#include "cuda/vendor.h"
#include "stream/stream.h"

namespace gputime::cuda {

// Turns on or off the records of calls and of memory, and the callbacks of the driver's launches. In CUPTI
// 13.4, calls that are turned on a second time all have one correlation id. `late` is after CUDA has started.
void record_calls(bool on, bool late);
// The same for kernels and copies. While they are off, calls are dropped.
void record_work(bool on);
bool work_is_recorded();

// A call that does no harm, made to have CUPTI act.
constexpr CUpti_CallbackId kCanary = CUPTI_DRIVER_TRACE_CBID_cuDeviceTotalMem_v2;
void call_canary();

// With the fields that a launch's call and its record both have.
Shape shape_with(Text name, uint32_t device, uint32_t context, std::array<uint32_t, 3> grid,
                 std::array<uint32_t, 3> block);

void copy_record(Stream& stream, const CUpti_Activity& record);

// After a flush. If not, the program has shut CUPTI down or taken its buffers, and CUPTI reports neither.
bool canary_came_back();

Text call_name(Stream& stream, CUpti_CallbackDomain domain, CUpti_CallbackId id);
// Before the first name for a new stream.
void forget_call_names();

// Correlation ids have 32 bits, which a busy program uses up in hours.
uint64_t call_id(uint32_t correlation);

}  // namespace gputime::cuda
