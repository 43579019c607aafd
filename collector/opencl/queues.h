// Command queues and their devices. Profiling is forced on in each queue, and hidden from the program.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "opencl/dispatch.h"
#include "stream/stream.h"

namespace gputime::opencl {

struct Queue {
  cl_device_id handle;
  int32_t device;
  uint32_t id, context;
  bool in_order;
  bool on_gpu, on_nvidia;
  bool hides_profiling;
};

// They outlast a recording, and are described anew in the stream of each.
class Queues {
 public:
  // This process's.
  static Queues& all();

  // `asked` is the program's own list of properties, with its final zero, or empty.
  void add(cl_command_queue queue, bool hides_profiling, std::vector<cl_queue_properties> asked);
  Queue get(Stream& stream, cl_command_queue queue);
  bool hides_profiling(cl_command_queue queue);
  std::vector<cl_queue_properties> asked_properties(cl_command_queue queue);

  // The id of the context's device, or kUnknown if it has several: a buffer may then be on any.
  int32_t device_of(Stream& stream, cl_context context);

 private:
  struct Known {
    Queue queue;
    cl_context context;
    std::vector<cl_queue_properties> asked;
    const Stream* described_in = nullptr;
  };
  struct Numbered {
    uint32_t number;
    const Stream* described_in = nullptr;
  };

  // Its number from zero, and whether the stream has yet to be told of it.
  std::pair<uint32_t, bool> number(std::map<const void*, Numbered>& all, const void* object,
                                   const Stream& stream);
  int32_t id_of(Stream& stream, cl_device_id device);
  uint32_t id_of(Stream& stream, cl_context context, int32_t device);

  std::mutex mutex_;
  // What was released stays until its address is used again.
  std::unordered_map<cl_command_queue, Known> queues_;
  std::map<const void*, Numbered> devices_, contexts_;
  uint32_t queue_count_ = 0;
};

// The answer of a clGet*Info call that is a string.
template <class Api, class... Question>
std::string ask_text(Question... question) {
  size_t size = 0;
  forward<Api>(question..., 0, nullptr, &size);
  std::string text(size, '\0');
  forward<Api>(question..., size, text.data(), nullptr);
  return text.c_str();  // without its final zero
}

// Empty for a device that has none.
std::string uuid_of(cl_device_id device);

void install_queue_hooks(void** table, size_t slots);

}  // namespace gputime::opencl
