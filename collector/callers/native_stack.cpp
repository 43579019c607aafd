#include "callers/native_stack.h"

#include <pthread.h>
#include <unwind.h>

#include <algorithm>

namespace gputime::callers {
namespace {

constexpr size_t kMostFrames = 256;

// How far above this address the thread's own stack reaches. Zero on a coroutine's.
uintptr_t room_above(uintptr_t address) {
  thread_local const NativeStacks::Span stack = [] {
    pthread_attr_t attributes;
    void* start = nullptr;
    size_t size = 0;
    if (pthread_getattr_np(pthread_self(), &attributes) != 0) return NativeStacks::Span{};
    pthread_attr_getstack(&attributes, &start, &size);
    pthread_attr_destroy(&attributes);
    return NativeStacks::Span{uintptr_t(start), uintptr_t(start) + size};
  }();
  return stack.start <= address && address < stack.end ? stack.end - address : 0;
}

// It reads other functions' frames, and may meet their padding.
__attribute__((no_sanitize("address"))) bool holds(uintptr_t base, uintptr_t room, uint32_t distance,
                                                   uintptr_t address) {
  return distance > 0 && distance + sizeof address <= room &&
         *reinterpret_cast<uintptr_t*>(base + distance) == address;
}

}  // namespace

__attribute__((noinline)) uint32_t NativeStacks::present(Span interpreter) {
  const auto base = reinterpret_cast<uintptr_t>(__builtin_frame_address(0));
  const uint32_t root = interpreter.end != 0;
  volatile uint32_t found =
      recognise(root, base, room_above(base)) ?: learn(root, base, interpreter);  // no tail call
  return found;
}

// A frame of varying size can keep an old address where one child had it, so each child that fits is tried.
uint32_t NativeStacks::recognise(uint32_t parent, uintptr_t base, uintptr_t room) const {
  for (uint32_t at = nodes_[parent].child; at; at = nodes_[at].sibling) {
    if (!holds(base, room, nodes_[at].distance, nodes_[at].address)) continue;
    if (const uint32_t found = nodes_[at].last ? at : recognise(at, base, room)) return found;
  }
  return 0;
}

uint32_t NativeStacks::learn(uint32_t root, uintptr_t base, Span interpreter) {
  struct Walk {
    uintptr_t base;
    Span interpreter;
    std::vector<Node> frames;
  } walk{base, interpreter, {}};
  walk.frames.reserve(kMostFrames);
  const auto step = [](_Unwind_Context* context, void* data) {
    Walk& walk = *static_cast<Walk*>(data);
    const uintptr_t address = _Unwind_GetIP(context), slot = _Unwind_GetCFA(context) - sizeof address;
    if (slot <= walk.base && walk.frames.empty()) return _URC_NO_REASON;
    if (address == 0) return _URC_END_OF_STACK;
    const uint32_t distance = slot - walk.base;
    walk.frames.push_back(
        {address, holds(walk.base, room_above(walk.base), distance, address) ? distance : 0});
    const bool interprets = walk.interpreter.start <= address && address < walk.interpreter.end;
    return interprets || walk.frames.size() == kMostFrames ? _URC_END_OF_STACK : _URC_NO_REASON;
  };
  _Unwind_Backtrace(step, &walk);

  uint32_t parent = root;
  for (Node& frame : walk.frames) {
    uint32_t at = nodes_[parent].child;
    while (at && (nodes_[at].address != frame.address || nodes_[at].distance != frame.distance))
      at = nodes_[at].sibling;
    if (!at) {
      frame.parent = parent;
      frame.sibling = nodes_[parent].child;
      at = nodes_[parent].child = nodes_.size();
      nodes_.push_back(frame);
    }
    parent = at;
  }
  nodes_[parent].last = true;
  return parent;
}

std::vector<uintptr_t> NativeStacks::addresses_of(uint32_t stack) const {
  std::vector<uintptr_t> addresses;
  for (; nodes_[stack].address; stack = nodes_[stack].parent) addresses.push_back(nodes_[stack].address);
  std::reverse(addresses.begin(), addresses.end());
  return addresses;
}

}  // namespace gputime::callers
