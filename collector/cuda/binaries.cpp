#include "cuda/binaries.h"

#include "cuda/subscriber.h"
#include "stream/code_file.h"

namespace gputime::cuda {
namespace {

// CUPTI's own checksum is the same for cubins that differ in a name or a constant. Its counts keep 32 bits.
uint32_t id_of(std::string_view cubin) { return std::hash<std::string_view>()(cubin); }

}  // namespace

void watch_binaries() {
  const auto name = [](const void* cubin, size_t size, uint64_t* id) {
    *id = id_of({static_cast<const char*>(cubin), size});
  };
  vendor.check(vendor.cuptiRegisterComputeCrcCallback(name), "name cubins");
  subscriber.enable_callback(CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_MODULE_LOADED);
}

void save_binary(const CUpti_ModuleResourceData& module) {
  const std::string_view cubin(module.pCubin, module.cubinSize);
  if (module.pCubin) save_code(id_of(cubin), "cubin", {cubin});
}

}  // namespace gputime::cuda
