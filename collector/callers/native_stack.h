// The calling thread's return addresses. Unwinding takes up to a microsecond a frame, so a stack is unwound
// once, and recognised from then on by finding the same addresses at the same distances up the stack.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace gputime::callers {

class NativeStacks {
 public:
  struct Span {
    uintptr_t start = 0, end = 0;
  };

  // A number for the present stack, which ends at the first address in `interpreter`.
  uint32_t present(Span interpreter);
  // Innermost first.
  std::vector<uintptr_t> addresses_of(uint32_t stack) const;
  size_t size() const { return nodes_.size(); }

 private:
  struct Node {
    uintptr_t address = 0;
    uint32_t distance = 0;  // zero if the address is not on the stack, as on Arm
    uint32_t parent = 0, child = 0, sibling = 0;
    bool last = false;
  };

  uint32_t recognise(uint32_t parent, uintptr_t base, uintptr_t room) const;
  uint32_t learn(uint32_t root, uintptr_t base, Span interpreter);

  std::vector<Node> nodes_{2};  // the roots: for whole stacks, and for those that end at the interpreter
};

}  // namespace gputime::callers
