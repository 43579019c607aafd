#include "cuda/libraries.h"

#include <dlfcn.h>

#include <cstdlib>
#include <stdexcept>

#include "stream/recording.h"

namespace gputime::cuda {

void* open_library(const std::string& path) {
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!library) throw std::runtime_error(dlerror());
  return library;
}

void* required(void* library, const char* name) {
  void* function = dlsym(library, name);
  if (!function) throw std::runtime_error(dlerror());
  return function;
}

std::string cupti_path(int driver_version) {
  if (const Recording* recording = Recording::current(); recording && !recording->cupti.empty())
    return recording->cupti;
  if (const char* chosen = getenv("GPUTIME_CUPTI"); chosen && *chosen) return chosen;
  Dl_info self;
  dladdr(reinterpret_cast<void*>(&open_library), &self);
  const std::string path = self.dli_fname;
  return path.substr(0, path.rfind('/')) +
         (driver_version >= 13000 ? "/cupti13/libcupti.so.13" : "/cupti12/libcupti.so.12");
}

}  // namespace gputime::cuda
