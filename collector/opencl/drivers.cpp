#include "opencl/drivers.h"

#include <dlfcn.h>
#include <glob.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <sstream>

#include "opencl/dispatch.h"
#include "stream/imports.h"
#include "stream/source.h"

namespace gputime::opencl {
namespace {

struct PatchedDriver {
  void** table;
  void* original[kSlotCount];
  const PatchedDriver* older;
};

std::atomic<const PatchedDriver*> patched{nullptr};
std::atomic<void* const*> below_layer{nullptr};

void** table_of(const void* object) { return *static_cast<void** const*>(object); }

const PatchedDriver* find_patched(void** table) {
  const PatchedDriver* driver = patched;
  while (driver && driver->table != table) driver = driver->older;
  return driver;
}

// A driver's table ends with the last call of its OpenCL version.
size_t slots_of(cl_platform_id platform) {
  char version[256] = {};
  const auto get_info =
      reinterpret_cast<api::clGetPlatformInfo::Function>(table_of(platform)[api::clGetPlatformInfo::kSlot]);
  get_info(platform, CL_PLATFORM_VERSION, sizeof version - 1, version, nullptr);
  if (strcmp(version, "OpenCL 3") > 0) return kSlotCount;
  if (strcmp(version, "OpenCL 2") > 0) return api::clEnqueueSVMMemFill::kSlot + 1;
  if (strcmp(version, "OpenCL 1.2") > 0) return api::clEnqueueFillImage::kSlot + 1;
  return api::clEnqueueTask::kSlot + 1;
}

void patch(cl_platform_id platform) {
  void** table = table_of(platform);
  if (find_patched(table)) return;
  const size_t slots = slots_of(platform);
  const uintptr_t start = reinterpret_cast<uintptr_t>(table) & ~uintptr_t(getpagesize() - 1);
  const size_t bytes = reinterpret_cast<uintptr_t>(table + slots) - start;
  if (mprotect(reinterpret_cast<void*>(start), bytes, PROT_READ | PROT_WRITE) != 0)
    return complain("OpenCL", strerror(errno));
  auto* driver = new PatchedDriver{table, {}, patched};
  std::copy_n(table, slots, driver->original);
  patched = driver;
  install_hooks(table, slots);
}

// The drivers that the loader is about to load, by its own rules.
std::vector<std::string> driver_names() {
  std::vector<std::string> names;
  const char *listed = getenv("OCL_ICD_FILENAMES"), *folder = getenv("OCL_ICD_VENDORS");
  std::istringstream list(listed ? listed : "");
  for (std::string name; std::getline(list, name, ':');) names.push_back(name);
  glob_t files{};
  glob((std::string(folder ? folder : "/etc/OpenCL/vendors") + "/*.icd").c_str(), 0, nullptr, &files);
  for (size_t i = 0; i < files.gl_pathc; i++)
    std::getline(std::ifstream(files.gl_pathv[i]), names.emplace_back());
  globfree(&files);
  return names;
}

bool is_loader(const std::string& path) { return path.find("libOpenCL") != path.npos; }

void patch_driver(const std::string& name, int flags) {
  void* library = name.empty() ? nullptr : dlopen(name.c_str(), flags);
  void* entry = library ? dlsym(library, "clGetExtensionFunctionAddress") : nullptr;
  // A library that is linked to the loader has the loader's.
  if (Dl_info owner; !entry || !dladdr(entry, &owner) || is_loader(owner.dli_fname)) {
    if (library) dlclose(library);
    return;
  }
  const auto list = reinterpret_cast<decltype(&clGetPlatformIDs)>(
      reinterpret_cast<void* (*)(const char*)>(entry)("clIcdGetPlatformIDsKHR"));
  cl_uint count = 0;
  if (!list || list(0, nullptr, &count) != CL_SUCCESS || count == 0) return;
  std::vector<cl_platform_id> platforms(count);
  if (list(count, platforms.data(), nullptr) != CL_SUCCESS) return;
  for (const cl_platform_id platform : platforms) {
    if (platform) patch(platform);
  }
}

template <class Names>
void patch_drivers(Names names, int flags) noexcept {
  // The shim is among the drivers, so this is entered again.
  static std::atomic<bool> patching{false};
  if (patching.exchange(true)) return;
  try {
    for (const std::string& name : names()) patch_driver(name, flags);
  } catch (const std::exception& error) {
    complain("OpenCL", error.what());
  }
  patching = false;
  dlerror();
}

}  // namespace

void* const* next_table(const void* object) {
  // Where a loader takes both ways in, the layer steps over the hooks in the driver's table.
  const PatchedDriver* driver = object ? find_patched(table_of(object)) : nullptr;
  if (driver) return driver->original;
  void* const* below = below_layer;
  return below ? below : patched.load()->original;
}

void set_table_below_layer(void* const* table) { below_layer = table; }

void patch_listed_drivers() noexcept {
  if (!patched) patch_drivers(driver_names, RTLD_NOW | RTLD_LOCAL);
}

void patch_loaded_drivers() noexcept {
  const auto names = [] {
    const std::vector<std::string> all = loaded_libraries();
    return std::any_of(all.begin(), all.end(), is_loader) ? all : std::vector<std::string>();
  };
  if (!below_layer && !patched) patch_drivers(names, RTLD_LAZY | RTLD_NOLOAD);
}

}  // namespace gputime::opencl
