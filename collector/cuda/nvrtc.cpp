// Saves the source that a program gives NVRTC, which is in no file and no cubin. This is a library of its
// own, preloaded under --instructions and --hotspots, since programs compile before they start CUDA.
#include <dlfcn.h>
#include <link.h>

#include <cstring>

#include "stream/code_file.h"
#include "stream/export.h"

GPUTIME_EXPORT int nvrtcCreateProgram(void* program, const char* source, const char* name, int count,
                                      const char* const* headers, const char* const* header_names);

namespace {

using Create = decltype(&nvrtcCreateProgram);
constexpr int kInternalError = 11;

Create in_library(const char* path) {
  void* library = path && *path ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : nullptr;
  if (!library) return nullptr;
  const auto found = reinterpret_cast<Create>(dlsym(library, "nvrtcCreateProgram"));
  dlclose(library);
  return found == nvrtcCreateProgram ? nullptr : found;
}

// The one that the caller would have had without us: from the program's libraries, from its own, or from
// the NVRTC that it has opened.
Create original_for(const void* caller) {
  if (void* next = dlsym(RTLD_NEXT, "nvrtcCreateProgram")) return reinterpret_cast<Create>(next);
  Dl_info place{};
  dladdr(caller, &place);
  if (const Create own = in_library(place.dli_fname)) return own;
  const char* opened = nullptr;
  const auto look = [](dl_phdr_info* library, size_t, void* path) {
    if (!strstr(library->dlpi_name, "libnvrtc") || strstr(library->dlpi_name, "builtins")) return 0;
    *static_cast<const char**>(path) = library->dlpi_name;
    return 1;
  };
  dl_iterate_phdr(look, &opened);
  return in_library(opened);
}

void save(const char* name, const char* text) {
  if (!name || !text) return;
  uint64_t id = 0;
  for (const char* part : {name, text}) {
    for (; *part; part++) id = (id ^ uint8_t(*part)) * 0x100000001b3;
  }
  gputime::save_code(getenv("GPUTIME_STREAMS"), id, "nvrtc", {{name, strlen(name) + 1}, text});
}

}  // namespace

int nvrtcCreateProgram(void* program, const char* source, const char* name, int count,
                       const char* const* headers, const char* const* header_names) {
  const Create original = original_for(__builtin_return_address(0));
  dlerror();
  if (!original) return kInternalError;
  const int result = original(program, source, name, count, headers, header_names);
  if (result != 0) return result;
  save(name && *name ? name : "default_program", source);
  for (int i = 0; i < count; i++) save(header_names[i], headers[i]);
  return result;
}
