#include "cuda/functions.h"

#include <unistd.h>

#include <utility>

#include "cuda/subscriber.h"

namespace gputime::cuda {
namespace {

// A program that fails in a loop says the same thing each time.
constexpr int kMostMessages = 10'000;

// Set while we ask the driver something that may fail, to keep that out of the program's log.
thread_local bool asking = false;

constexpr uint64_t kBits = 16, kProbes = 16;
std::atomic<uint64_t> seen[1 << kBits];

// Whether this is the first time for the pair, with no lock: this runs inside every launch.
bool first_sight(const void* function, const char* name) {
  const uint64_t key =
      (reinterpret_cast<uint64_t>(function) ^ reinterpret_cast<uint64_t>(name) << 17) * 0x9E3779B97F4A7C15 |
      1;
  for (uint64_t probe = 0; probe < kProbes; probe++) {
    std::atomic<uint64_t>& slot = seen[((key >> (64 - kBits)) + probe) % (1 << kBits)];
    uint64_t found = slot.load(std::memory_order_relaxed);
    if (found == 0 && slot.compare_exchange_strong(found, key)) return true;
    if (found == key) return false;
  }
  return false;  // tens of thousands of kernels on: their local memory stays unknown
}

}  // namespace

std::optional<int> attribute_of(void* handle, CUfunction_attribute attribute) {
  int value = 0;
  CUdevice device;
  asking = true;
  const bool known =
      handle && (vendor.cuFuncGetAttribute(&value, attribute, CUfunction(handle)) == CUDA_SUCCESS ||
                 (vendor.cuCtxGetDevice(&device) == CUDA_SUCCESS &&
                  vendor.cuKernelGetAttribute(&value, attribute, CUkernel(handle), device) == CUDA_SUCCESS));
  asking = false;
  return known ? std::optional(value) : std::nullopt;
}

bool is_kernel(void* handle) { return attribute_of(handle, CU_FUNC_ATTRIBUTE_NUM_REGS).has_value(); }

void describe_function(Stream& stream, void* handle, const char* name) {
  if (!handle || !first_sight(handle, name)) return;
  const auto registers = attribute_of(handle, CU_FUNC_ATTRIBUTE_NUM_REGS),
             local_bytes = attribute_of(handle, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES);
  if (!registers || !local_bytes) return;
  asking = true;
  if (!name && vendor.cuFuncGetName && vendor.cuFuncGetName(&name, CUfunction(handle)) != CUDA_SUCCESS)
    vendor.cuKernelGetName(&name, CUkernel(handle));
  asking = false;
  stream.add(Function{stream.intern(name), *registers, *local_bytes});
}

void forget_functions() {
  static bool used = false;
  if (!std::exchange(used, true)) return;
  for (auto& slot : seen) slot.store(0, std::memory_order_relaxed);
}

void watch_driver_log(Stream* stream) {
  static std::atomic<Stream*> watching{nullptr};
  static std::atomic<int> messages{0};
  static const pid_t owner = getpid();
  static bool registered = false;
  watching = stream;
  messages = 0;
  if (!vendor.cuLogsRegisterCallback || std::exchange(registered, true)) return;
  const auto on_message = [](void*, CUlogLevel level, char* text, size_t length) {
    Stream* stream = watching;
    // A forked child may have inherited the stream locked.
    if (!stream || getpid() != owner || asking || level != CU_LOG_LEVEL_ERROR || messages >= kMostMessages)
      return;
    messages++;
    stream->guarded([&] {
      stream->add(Message{subscriber.timestamp_ns(), stream->intern(std::string_view(text, length))});
    });
  };
  CUlogsCallbackHandle handle;
  vendor.cuLogsRegisterCallback(on_message, nullptr, &handle);
}

}  // namespace gputime::cuda
