// The two ways in. Loaders that know layers load this library through OPENCL_LAYERS. NVIDIA's does not:
// it loads shim.cpp as one more driver, which has the hooks put into the real drivers' own tables.
#include <dlfcn.h>
#include <glob.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <fstream>
#include <mutex>
#include <sstream>
#include <vector>

#include "opencl/dispatch.h"
#include "stream/source.h"

#define GPUTIME_EXPORT extern "C" __attribute__((visibility("default")))

namespace gputime::opencl {
namespace {

// From the cl_loader_layers extension.
constexpr cl_uint kLayerApiVersionQuery = 0x4240, kLayerApiVersion = 100;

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

// Our thread calls the library after the program may have closed it.
void keep_loaded(const void* address) {
  Dl_info library;
  if (dladdr(address, &library)) dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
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

// NVIDIA's loader splits the list where it lies in the environment. As the shim comes first, that would hide
// the other drivers from us, and from the program's children. The recorder keeps a copy to mend it by.
void mend_driver_list() {
  char* list = getenv("OCL_ICD_FILENAMES");
  const char* copy = getenv("GPUTIME_ICD_FILENAMES");
  if (!list || !copy) return;
  const size_t end = strlen(list);
  if (strncmp(list, copy, end) == 0 && copy[end] == ':' && list[end + 1] == copy[end + 1] &&
      strncmp(list + end + 1, copy + end + 1, strlen(list + end + 1)) == 0)
    list[end] = ':';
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

void patch_driver(const std::string& name) {
  void* library = name.empty() ? nullptr : dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
  const auto find = reinterpret_cast<void* (*)(const char*)>(
      library ? dlsym(library, "clGetExtensionFunctionAddress") : nullptr);
  const auto list =
      reinterpret_cast<decltype(&clGetPlatformIDs)>(find ? find("clIcdGetPlatformIDsKHR") : nullptr);
  cl_uint count = 0;
  if (!list || list(0, nullptr, &count) != CL_SUCCESS || count == 0) return;
  std::vector<cl_platform_id> platforms(count);
  if (list(count, platforms.data(), nullptr) != CL_SUCCESS) return;
  for (const cl_platform_id platform : platforms) {
    if (platform) patch(platform);
  }
}

}  // namespace

void* const* next_table(const void* object) {
  // Where a loader takes both ways in, the layer steps over the hooks in the driver's table.
  const PatchedDriver* driver = object ? find_patched(table_of(object)) : nullptr;
  if (driver) return driver->original;
  void* const* below = below_layer;
  return below ? below : patched.load()->original;
}

GPUTIME_EXPORT void gputimePatchOpenclDrivers() {
  // The shim is among the drivers, so this is entered again.
  static std::atomic<bool> called{false};
  if (!Source::folder() || called.exchange(true)) return;
  mend_driver_list();
  try {
    for (const std::string& name : driver_names()) patch_driver(name);
  } catch (const std::exception& error) {
    complain("OpenCL", error.what());
  }
  dlerror();
}

GPUTIME_EXPORT cl_int clGetLayerInfo(cl_uint question, size_t size, void* answer, size_t* answer_size) {
  if (question != kLayerApiVersionQuery || (answer && size < sizeof(cl_uint))) return CL_INVALID_VALUE;
  if (answer) *static_cast<cl_uint*>(answer) = kLayerApiVersion;
  if (answer_size) *answer_size = sizeof(cl_uint);
  return CL_SUCCESS;
}

GPUTIME_EXPORT cl_int clInitLayer(cl_uint slots, void* const* below, cl_uint* our_slots,
                                  void* const** our_table) {
  if (!below || !our_slots || !our_table) return CL_INVALID_VALUE;
  slots = std::min<cl_uint>(slots, kSlotCount);
  auto* tables = new (std::nothrow) void*[2 * kSlotCount]();
  if (!tables) return CL_OUT_OF_HOST_MEMORY;
  std::copy_n(below, slots, tables);
  if (Source::folder()) {
    std::copy_n(below, slots, tables + kSlotCount);
    below_layer = tables + kSlotCount;
    keep_loaded(below[api::clFinish::kSlot]);
    install_hooks(tables, slots);
  }
  *our_slots = slots;
  *our_table = tables;
  return CL_SUCCESS;
}

// pyopencl's loader skips a layer that lacks this one.
GPUTIME_EXPORT cl_int clInitLayerWithProperties(cl_uint slots, void* const* below, cl_uint* our_slots,
                                                void* const** our_table, const void*) {
  return clInitLayer(slots, below, our_slots, our_table);
}

}  // namespace gputime::opencl
