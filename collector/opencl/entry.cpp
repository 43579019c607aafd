// The two ways in. Loaders that know layers load this library through OPENCL_LAYERS. NVIDIA's does not:
// it loads shim.cpp as one more driver, which has the hooks put into the real drivers' own tables.
#include <dlfcn.h>

#include <algorithm>
#include <cstring>

#include "opencl/dispatch.h"
#include "opencl/drivers.h"
#include "stream/export.h"
#include "stream/recording.h"

namespace gputime::opencl {
namespace {

// From the cl_loader_layers extension.
constexpr cl_uint kLayerApiVersionQuery = 0x4240, kLayerApiVersion = 100;

// Our thread calls the library after the program may have closed it.
void keep_loaded(const void* address) {
  Dl_info library;
  if (dladdr(address, &library)) dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
}

// NVIDIA's loader splits the list where it lies in the environment, which would hide drivers from us and
// from the program's children. The shim comes last, and there is a copy to mend the list by.
void mend_driver_list() {
  char* list = getenv("OCL_ICD_FILENAMES");
  const char* copy = getenv("GPUTIME_ICD_FILENAMES");
  if (!list || !copy) return;
  const size_t size = strlen(copy) + 1;
  for (size_t i = 0; i < size; i++) {
    if (list[i] != copy[i] && (list[i] != '\0' || copy[i] != ':')) return;
  }
  memcpy(list, copy, size);
}

}  // namespace

GPUTIME_EXPORT void gputimePatchOpenclDrivers() {
  mend_driver_list();
  if (Recording::is_expected()) patch_listed_drivers();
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
  if (Recording::is_expected()) {
    std::copy_n(below, slots, tables + kSlotCount);
    set_table_below_layer(tables + kSlotCount);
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
