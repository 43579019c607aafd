// What the fake driver tells the fake CUPTI. The two are built into one library.
#pragma once

#include <cupti.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <string>

#if CUPTI_API_VERSION >= 130400
using KernelRecord = CUpti_ActivityKernel13;
using CopyRecord = CUpti_ActivityMemcpy7;
using MemsetRecord = CUpti_ActivityMemset5;
#else
using KernelRecord = CUpti_ActivityKernel9;
using CopyRecord = CUpti_ActivityMemcpy6;
using MemsetRecord = CUpti_ActivityMemset4;
#endif

namespace fake {

inline uint64_t now_ns() {
  timespec time;
  clock_gettime(CLOCK_REALTIME, &time);
  return time.tv_sec * 1'000'000'000ull + time.tv_nsec;
}

inline void require(bool condition, const char* rule) {
  if (condition) return;
  fprintf(stderr, "fake CUPTI: %s\n", rule);
  abort();
}

// Processes share a GPU through files in the folder FAKE_GPU.
inline std::string shared_file(const char* name, uint32_t device) {
  return std::string(getenv("FAKE_GPU") ?: "/nonexistent") + "/" + name + std::to_string(device);
}

struct Work {
  uint64_t start_ns, end_ns;
  uint32_t device;
  double sm_share, bytes_a_ns;
};
// Shows a kernel to the counters.
void count(const Work& work);
// Whether the range profiler is running.
bool profiles();
void synchronise();
bool is_initialised();
bool another_thread_is_busy();
// Whether no work is left.
bool is_idle();

struct Code {
  uint32_t cubin;
  size_t instructions;
};
// Announces a cubin, and gives the number that CUPTI knows it by.
uint32_t load(const char* cubin, size_t size);
// Whether PC sampling is enabled.
bool can_sample();
// Shows a kernel to the counting and the sampling of instructions.
void execute(const std::string& name, Code code, uint64_t warps, uint64_t ns, bool from_graph);

// Keeps the record if its kind is on. Until `done_ns` it is unfinished, and holds its buffer back.
void add_record(const void* record, size_t size, uint64_t done_ns = 0);
// Added to the id of a runtime call, to keep it apart from the driver's.
constexpr CUpti_CallbackId kRuntimeCalls = 2048;
bool traces(CUpti_ActivityKind kind);
bool has_traced_kernels();
bool traces_call(CUpti_CallbackId id);
void call_back(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void* data);
// As after a crashed kernel: what has not been delivered loses its times.
void wipe_times();

}  // namespace fake
