#include "cuda/own_cupti.h"

#include <dlfcn.h>

#include <array>
#include <mutex>
#include <utility>

#include "stream/imports.h"

namespace gputime::cuda {
namespace {

// No CUPTI function takes more than these, or a floating-point value.
using Function = long (*)(long, long, long, long, long, long, long, long);
constexpr size_t kMostImports = 128;

void (*before_first_call)();
std::once_flag first_call;
Function originals[kMostImports];

template <size_t kImport>
long intercept(long a, long b, long c, long d, long e, long f, long g, long h) {
  std::call_once(first_call, before_first_call);
  return originals[kImport](a, b, c, d, e, f, g, h);
}

template <size_t... kImports>
constexpr std::array<Function, kMostImports> intercepts(std::index_sequence<kImports...>) {
  return {intercept<kImports>...};
}

}  // namespace

void watch_own_cupti(void (*step_aside)()) {
  if (std::exchange(before_first_call, step_aside)) return;
  redirect_imports([](std::string_view name) -> void* {
    static size_t used = 0;
    if (name.substr(0, 5) != "cupti" || used == kMostImports) return nullptr;
    originals[used] = reinterpret_cast<Function>(dlsym(RTLD_DEFAULT, name.data()));
    if (!originals[used]) return nullptr;
    return reinterpret_cast<void*>(intercepts(std::make_index_sequence<kMostImports>())[used++]);
  });
}

}  // namespace gputime::cuda
