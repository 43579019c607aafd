#include "cuda/binaries.h"

#include "cuda/subscriber.h"
#include "stream/code_file.h"

namespace gputime::cuda {
namespace {

// CUPTI's own checksum is the same for cubins that differ in a name or a constant. Its counts keep 32 bits.
uint32_t id_of(std::string_view cubin) { return std::hash<std::string_view>()(cubin); }

}  // namespace

void Binaries::watch(bool late) {
  const auto name = [](const void* cubin, size_t size, uint64_t* id) {
    *id = id_of({static_cast<const char*>(cubin), size});
  };
  vendor.check(vendor.cuptiRegisterComputeCrcCallback(name), "name cubins");
  subscriber.enable_callback(CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_MODULE_LOADED);
  if (late) subscriber.enable_callback(CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_MODULE_PROFILED);
}

void Binaries::save(const std::string& streams, CUpti_CallbackId event,
                    const CUpti_ModuleResourceData& module) {
  if (!module.pCubin) return;
  const bool loads = event == CUPTI_CBID_RESOURCE_MODULE_LOADED;
  if (const std::lock_guard lock(mutex_); !seen_.insert(module.moduleId).second && !loads) return;
  const std::string_view cubin(module.pCubin, module.cubinSize);
  save_code(streams.c_str(), id_of(cubin), "cubin", {cubin});
  // One that was loaded earlier is announced as it is launched, and may have CUPTI's own checksum.
  CUpti_GetCubinCrcParams earlier{CUpti_GetCubinCrcParamsSize, cubin.size(), cubin.data(), 0};
  if (!loads && vendor.cuptiGetCubinCrc(&earlier) == CUPTI_SUCCESS)
    save_code(streams.c_str(), uint32_t(earlier.cubinCrc), "cubin", {cubin});
}

}  // namespace gputime::cuda
