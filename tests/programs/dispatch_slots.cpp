// Compiles only if the collector's positions are those of Khronos's own struct.
#include "opencl/dispatch.h"

#define CL_USE_DEPRECATED_OPENCL_1_0_APIS
#include <CL/cl_icd.h>

#define CHECK(name, position) \
  static_assert(offsetof(cl_icd_dispatch, name) == position * sizeof(void*), #name);
GPUTIME_OPENCL_SLOTS(CHECK)
static_assert(sizeof(cl_icd_dispatch) == gputime::opencl::kSlotCount * sizeof(void*));
