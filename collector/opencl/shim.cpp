// An OpenCL driver with no platforms, listed in OCL_ICD_FILENAMES. It is a library of its own so that
// the collector, which the CUDA driver loads too, exports no name of the OpenCL API.

#include "stream/export.h"

extern "C" void gputimePatchOpenclDrivers();

GPUTIME_EXPORT void* clGetExtensionFunctionAddress(const char*) {
  gputimePatchOpenclDrivers();
  return nullptr;
}
