// The rows of a stream. Each list below makes both a struct and its entry in the stream's header,
// so the reader in Python mirrors nothing by hand.
#pragma once

#include <cstdint>

namespace gputime {

// The id of an interned string. Zero is the empty string, which is read as null.
using Text = uint32_t;

constexpr int32_t kUnknown = -1;

// clang-format off
// A launch or copy whose end_ns is zero never finished, or lost its times to a device fault.
#define GPUTIME_ROW_Launch(F) \
  F(uint64_t, start_ns) F(uint64_t, end_ns) F(uint64_t, call) F(uint32_t, shape) F(uint32_t, stream)

// A shape's id is its position in the stream. threads_* count the whole grid; block_* are zero
// where OpenCL left the choice to the driver.
#define GPUTIME_ROW_Shape(F) \
  F(Text, name) F(int32_t, device) F(uint64_t, threads_x) F(uint64_t, threads_y) F(uint64_t, threads_z) \
  F(uint32_t, block_x) F(uint32_t, block_y) F(uint32_t, block_z) F(int32_t, registers) \
  F(int32_t, static_shared_bytes) F(int32_t, dynamic_shared_bytes) F(int32_t, shared_config_bytes) \
  F(int32_t, local_bytes) F(uint32_t, context) F(int8_t, cache_requested) F(int8_t, cache_executed)

#define GPUTIME_ROW_Function(F) F(Text, name) F(int32_t, registers) F(int32_t, local_bytes)

#define GPUTIME_ROW_Copy(F) \
  F(uint64_t, start_ns) F(uint64_t, end_ns) F(uint64_t, call) F(uint64_t, bytes) F(int32_t, device) \
  F(uint32_t, stream) F(Text, direction) F(Text, host_memory) F(uint32_t, context) \
  F(int8_t, asynchronous) F(int8_t, from_array) F(int8_t, to_array)

#define GPUTIME_ROW_Call(F) \
  F(uint64_t, start_ns) F(uint64_t, end_ns) F(uint64_t, call) F(Text, name) F(uint32_t, thread) \
  F(int32_t, result)

// An allocation has a kind; a release has none. A release of address zero ends the whole context.
#define GPUTIME_ROW_Memory(F) \
  F(uint64_t, time_ns) F(uint64_t, address) F(uint64_t, bytes) F(int32_t, device) F(uint32_t, context) \
  F(Text, kind) F(uint64_t, call)

// The kernel that a look-up or a failed launch meant, and what the launch asked for.
#define GPUTIME_ROW_Intent(F) \
  F(uint64_t, call) F(Text, name) F(uint64_t, block_threads) F(int32_t, dynamic_shared_bytes)

// A line of the driver's own error log.
#define GPUTIME_ROW_Message(F) F(uint64_t, time_ns) F(Text, text)

// monotonic_ns is read before source_ns, so their difference is a lower bound on the offset.
// The device is kUnknown for the clock of host calls, which also serves devices with no rows.
#define GPUTIME_ROW_Clock(F) \
  F(int32_t, device) F(uint64_t, monotonic_ns) F(uint64_t, source_ns) F(uint64_t, realtime_ns)

// Limits that the API does not give are zero.
#define GPUTIME_ROW_Device(F) \
  F(int32_t, id) F(Text, name) F(Text, uuid) F(Text, kind) F(uint64_t, memory_bytes) F(int32_t, sm_count) \
  F(int32_t, compute_major) F(int32_t, compute_minor) F(int32_t, warp_threads) F(int32_t, block_threads) \
  F(int32_t, sm_threads) F(int32_t, block_registers) F(int32_t, sm_registers) \
  F(int32_t, block_shared_bytes) F(int32_t, optin_shared_bytes) F(int32_t, reserved_shared_bytes) \
  F(int32_t, sm_shared_bytes) F(int32_t, clock_mhz)

// A launch that a depth measured. Its series is the launches of its kernel with its shape.
#define GPUTIME_ROW_Measured(F) F(uint64_t, call) F(uint32_t, series) F(uint32_t, passes)
#define GPUTIME_ROW_Metric(F) F(uint64_t, call) F(Text, name) F(double, value)
#define GPUTIME_ROW_Unmeasured(F) F(Text, name) F(Text, reason)

// What --instructions or --hotspots counted at one instruction. Rows add up. Under --instructions, `call` is
// one of the launches that were counted, all of one series.
#define GPUTIME_ROW_Tally(F) \
  F(uint64_t, call) F(uint32_t, binary) F(Text, function) F(uint32_t, offset) F(Text, name) F(uint64_t, value)

#define GPUTIME_ROW_Context(F) F(uint32_t, id) F(int32_t, device)

// A thread that has launched work, or opened a range.
#define GPUTIME_ROW_Thread(F) F(uint32_t, thread) F(Text, name)

// The recording goes on or off, on the monotonic clock. A stream with no such row was on throughout.
#define GPUTIME_ROW_Edge(F) F(uint64_t, time_ns) F(int64_t, cpu_ns) F(uint8_t, on)

// A range's start and its end, on the monotonic clock. A pushed range belongs to its thread alone.
#define GPUTIME_ROW_Opening(F) \
  F(uint64_t, time_ns) F(uint64_t, range) F(Text, name) F(Text, domain) F(uint32_t, thread) F(uint8_t, pushed)
#define GPUTIME_ROW_Closing(F) F(uint64_t, time_ns) F(uint64_t, range)

// For --callers. A place is a line of Python, or else an address in a binary. A stack's frames come
// innermost first.
#define GPUTIME_ROW_Place(F) \
  F(uint32_t, place) F(Text, file) F(Text, function) F(int32_t, line) F(uint64_t, address)
#define GPUTIME_ROW_Frame(F) F(uint32_t, stack) F(uint32_t, place)
#define GPUTIME_ROW_Caller(F) F(uint64_t, call) F(uint32_t, stack)

#define GPUTIME_ROW_Note(F) F(Text, key) F(Text, value)

// Tables are written in this order, after the strings, so a cut stream never uses an undefined id.
#define GPUTIME_TABLES(T) \
  T(Note) T(Device) T(Context) T(Clock) T(Edge) T(Thread) T(Opening) T(Closing) T(Place) T(Frame) T(Caller) \
  T(Shape) T(Function) T(Message) T(Intent) T(Call) T(Memory) T(Copy) \
  T(Unmeasured) T(Metric) T(Tally) T(Measured) T(Launch)
// clang-format on

enum Table : uint32_t {
  kStrings,
#define GPUTIME_TABLE_ID(Row) k##Row,
  GPUTIME_TABLES(GPUTIME_TABLE_ID) kTableCount
};

#define GPUTIME_MEMBER(type, name) type name;
#define GPUTIME_STRUCT(Row)                 \
  struct __attribute__((packed)) Row {      \
    static constexpr Table kTable = k##Row; \
    GPUTIME_ROW_##Row(GPUTIME_MEMBER)       \
  };
GPUTIME_TABLES(GPUTIME_STRUCT)

}  // namespace gputime
