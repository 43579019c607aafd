// A driver for two H100s that run nothing: kernels take the time that fakeKernel gives them.
#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <fstream>
#include <map>
#include <string>

#include "tool.h"

namespace {

struct Kernel {
  std::string name;
  int registers, shared_bytes, local_bytes;
  uint64_t ns;
  fake::Code code{0, 4};
};
// Any handle in the first page stands for a pointer that is no kernel.
bool is_kernel(void* handle) { return reinterpret_cast<uintptr_t>(handle) >= 4096; }

struct Context {
  uint32_t device, id;
};

bool initialised = false, capturing = false;
CUresult sticky = CUDA_SUCCESS;
Context *current = nullptr, *primary[2] = {};
std::atomic<uint32_t> correlation{0}, calls_under_way{0};
thread_local uint32_t own_calls = 0;
thread_local uint32_t enclosing = 0;  // the id of the runtime call that is under way
auto& stream_free_ns = *new std::map<std::pair<uint32_t, CUstream>, uint64_t>;
auto& allocations = *new std::map<CUdeviceptr, size_t>;

// Makes the callbacks and the record of one call around its body, which gets the correlation id.
template <class Body>
CUresult traced(CUpti_CallbackId id, const void* params, Body body, const char* symbol = nullptr) {
  CUresult result = CUDA_ERROR_UNKNOWN;
  uint64_t shared = 0;
  CUpti_CallbackData data{CUPTI_API_ENTER,
                          "",
                          params,
                          &result,
                          symbol,
                          reinterpret_cast<CUcontext>(current),
                          current ? current->id : 0,
                          &shared,
                          enclosing ? enclosing : ++correlation};
  calls_under_way++, own_calls++;
  const uint64_t start_ns = fake::now_ns();
  fake::call_back(CUPTI_CB_DOMAIN_DRIVER_API, id, &data);
  result = initialised ? body(data.correlationId) : CUDA_ERROR_NOT_INITIALIZED;
  data.callbackSite = CUPTI_API_EXIT;
  fake::call_back(CUPTI_CB_DOMAIN_DRIVER_API, id, &data);
  const CUpti_ActivityAPI record{
      CUPTI_ACTIVITY_KIND_DRIVER, id,    start_ns, fake::now_ns(), 0, uint32_t(pthread_self()),
      data.correlationId,         result};
  if (fake::traces_call(id)) fake::add_record(&record, sizeof record);
  calls_under_way--, own_calls--;
  return result;
}
#define TRACED(call, params, ...) traced(CUPTI_DRIVER_TRACE_CBID_##call, params, __VA_ARGS__)

template <class Record>
void schedule(Record& record, CUpti_ActivityKind kind, uint32_t call, CUstream stream, uint64_t ns) {
  uint64_t& free_ns = stream_free_ns[{current->device, stream}];
  record.kind = kind;
  record.start = std::max(free_ns, fake::now_ns());
  record.end = free_ns = record.start + ns;
  record.deviceId = current->device, record.contextId = current->id;
  record.streamId = 7 + reinterpret_cast<uintptr_t>(stream);
  record.correlationId = call;
  if constexpr (std::is_same_v<Record, KernelRecord>) {
    // A kernel whose name has "stream" in it reads three times as fast as the others.
    fake::count({record.start, record.end, current->device, std::min(record.gridX / 132.0, 1.0),
                 strstr(record.name, "stream") ? 3000.0 : 1000.0});
    if (fake::profiles()) fake::synchronise();
  }
  fake::add_record(&record, sizeof record, record.end);
}

CUresult wait() {
  for (const auto& stream : stream_free_ns) {
    while (fake::now_ns() <= stream.second) usleep(50);
  }
  return sticky;
}

CUresult launch(uint32_t call, CUfunction function, const CUlaunchConfig& config, bool from_graph = false) {
  if (config.blockDimX * config.blockDimY * config.blockDimZ > 1024) return CUDA_ERROR_INVALID_VALUE;
  if (!is_kernel(function)) return CUDA_ERROR_INVALID_HANDLE;
  if (capturing) return CUDA_SUCCESS;
  const auto& kernel = *reinterpret_cast<Kernel*>(function);
  KernelRecord record{};  // localMemoryPerThread stays zero, as in the real one
  record.name = kernel.name.c_str();
  record.registersPerThread = std::max(kernel.registers, 16);
  record.staticSharedMemory = kernel.shared_bytes;
  record.dynamicSharedMemory = config.sharedMemBytes;
  record.gridX = config.gridDimX, record.gridY = config.gridDimY, record.gridZ = config.gridDimZ;
  record.blockX = config.blockDimX, record.blockY = config.blockDimY, record.blockZ = config.blockDimZ;
  fake::require(!fake::profiles() || !fake::traces(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL),
                "the instructions of tracing would be counted");
  fake::execute(kernel.name, kernel.code, config.gridDimX * config.blockDimX / 32, kernel.ns, from_graph);
  schedule(record, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, call, config.hStream, kernel.ns);
  return sticky;
}

// A byte takes a tenth of a nanosecond.
CUresult copy(uint32_t call, bool to_device, size_t bytes) {
  CopyRecord record{};
  record.copyKind = to_device ? CUPTI_ACTIVITY_MEMCPY_KIND_HTOD : CUPTI_ACTIVITY_MEMCPY_KIND_DTOH;
  (to_device ? record.srcKind : record.dstKind) = CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE;
  (to_device ? record.dstKind : record.srcKind) = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE;
  record.bytes = bytes;
  schedule(record, CUPTI_ACTIVITY_KIND_MEMCPY, call, nullptr, bytes / 10);
  return wait();
}

CUresult note_memory(CUpti_ActivityMemoryOperationType operation, CUdeviceptr address, uint32_t call) {
  CUpti_ActivityMemory4 record{};
  record.correlationId = call;
  record.kind = CUPTI_ACTIVITY_KIND_MEMORY2;
  record.memoryOperationType = operation;
  record.memoryKind = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE;
  record.address = address, record.bytes = allocations.at(address), record.timestamp = fake::now_ns();
  record.deviceId = current->device, record.contextId = current->id;
  fake::add_record(&record, sizeof record);
  return CUDA_SUCCESS;
}

void announce(CUpti_CallbackId event) {
  CUpti_ResourceData data{};
  data.context = reinterpret_cast<CUcontext>(current);
  fake::call_back(CUPTI_CB_DOMAIN_RESOURCE, event, &data);
}

// CUPTI reads a name out of any handle.
const char* name_of(CUfunction function) {
  return is_kernel(function) ? reinterpret_cast<Kernel*>(function)->name.c_str()
                             : reinterpret_cast<const char*>(8);
}

}  // namespace

void fake::synchronise() {
  require(!capturing, "this would break the capture of a stream");
  wait();
}

bool fake::is_initialised() { return initialised; }
bool fake::another_thread_is_busy() { return calls_under_way > own_calls; }

bool fake::is_idle() {
  return std::all_of(stream_free_ns.begin(), stream_free_ns.end(),
                     [](auto& stream) { return stream.second < now_ns(); });
}

extern "C" {

void* fakeKernel(const char* name, int registers, int shared_bytes, int local_bytes, uint64_t ns) {
  return new Kernel{name, registers, shared_bytes, local_bytes, ns};
}
void fakeGiveCode(Kernel* kernel, const char* cubin, size_t size, size_t instructions) {
  kernel->code = {fake::load(cubin, size), instructions};
}
void fakeSkipCalls(uint32_t count) { correlation += count; }
void fakeCrash() { sticky = CUDA_ERROR_ILLEGAL_ADDRESS, fake::wipe_times(); }
void fakeLaunchMany(CUfunction function, int count) {
  while (count--) cuLaunchKernel(function, 1, 1, 1, 32, 1, 1, 0, nullptr, nullptr, nullptr);
}
void fakeLaunchGraph(CUfunction* nodes, int count) {
  TRACED(cuGraphLaunch, nullptr, [&](uint32_t call) {
    fake::require(!fake::profiles(), "a graph launch breaks a running range profiler for good");
    for (int i = 0; i < count; i++) launch(call, nodes[i], {1, 1, 1, 32, 1, 1, 0, nullptr, nullptr, 0}, true);
    return sticky;
  });
}

// A kernel whose name has "foreign" in it has no code for this GPU. CUDA 13's runtime looks a kernel up and
// then makes the launch call. CUDA 12's looks it up inside, and checks the block itself. No name stands
// for a pointer that is no kernel.
int fakeRuntimeLaunch(int version, const char* name, unsigned block) {
  const auto load = [&](uint32_t) {
    return strstr(name, "foreign") ? CUDA_ERROR_NO_BINARY_FOR_GPU : CUDA_SUCCESS;
  };
  const cuLibraryGetKernel_params lookup{nullptr, nullptr, name};
  int result = !name           ? cudaErrorInvalidDeviceFunction
               : version == 13 ? TRACED(cuLibraryGetKernel, &lookup, load)
                               : 0;

  constexpr auto kCall = CUPTI_RUNTIME_TRACE_CBID_cudaLaunchKernel_v7000;
  const bool recorded = fake::traces_call(fake::kRuntimeCalls + kCall);
  const uint64_t start_ns = fake::now_ns();
  enclosing = ++correlation;
  if (version == 12) result = TRACED(cuLibraryGetModule, nullptr, load);
  CUfunction function = nullptr;
  if (!result && version == 12) cuModuleGetFunction(&function, nullptr, name);
  if (!result && version == 12 && block > 1024) result = cudaErrorInvalidConfiguration;
  if (!result)
    result = cuLaunchKernel(CUfunction(fakeKernel(name, 16, 0, 0, 100)), 1, 1, 1, block, 1, 1, 0, nullptr,
                            nullptr, nullptr);
  const CUpti_ActivityAPI record{CUPTI_ACTIVITY_KIND_RUNTIME, kCall,     start_ns,        fake::now_ns(), 0,
                                 uint32_t(pthread_self()),    enclosing, uint32_t(result)};
  if (recorded) fake::add_record(&record, sizeof record);
  return enclosing = 0, result;
}

CUresult cuInit(unsigned) {
  if (const char* path = getenv("CUDA_INJECTION64_PATH"); path && !initialised) {
    void* library = dlopen(path, RTLD_NOW);
    if (library && !reinterpret_cast<int (*)()>(dlsym(library, "InitializeInjection"))())
      return CUDA_ERROR_UNKNOWN;
  }
  return initialised = true, CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int* version) {
  return *version = atoi(getenv("FAKE_DRIVER") ?: "13000"), CUDA_SUCCESS;
}
CUresult cuDeviceGetCount(int* count) {
  return *count = 2, initialised ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}
CUresult cuProfilerStart() {
  return TRACED(cuProfilerStart, nullptr, [](uint32_t) { return CUDA_SUCCESS; });
}
CUresult cuProfilerStop() {
  return TRACED(cuProfilerStop, nullptr, [](uint32_t) { return CUDA_SUCCESS; });
}
CUresult cuCtxPushCurrent_v2(CUcontext) { return CUDA_SUCCESS; }
CUresult cuCtxPopCurrent_v2(CUcontext*) { return CUDA_SUCCESS; }
CUresult cuStreamBeginCapture_v2(CUstream, CUstreamCaptureMode) {
  return TRACED(cuStreamBeginCapture_v2, nullptr, [](uint32_t) { return capturing = true, CUDA_SUCCESS; });
}
CUresult cuStreamEndCapture(CUstream, CUgraph*) {
  return TRACED(cuStreamEndCapture, nullptr, [](uint32_t) { return capturing = false, CUDA_SUCCESS; });
}
CUresult cuStreamIsCapturing(CUstream, CUstreamCaptureStatus* status) {
  return *status = capturing ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE, CUDA_SUCCESS;
}
CUresult cuEventCreate(CUevent* event, unsigned) { return *event = CUevent(new uint64_t(0)), CUDA_SUCCESS; }
CUresult cuEventDestroy_v2(CUevent event) { return delete reinterpret_cast<uint64_t*>(event), CUDA_SUCCESS; }
CUresult cuEventQuery(CUevent event) {
  return *reinterpret_cast<uint64_t*>(event) < fake::now_ns() ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}
CUresult cuCtxRecordEvent(CUcontext, CUevent event) {
  fake::require(!capturing, "this would break the capture of a stream");
  uint64_t& done_ns = *reinterpret_cast<uint64_t*>(event);
  for (const auto& stream : stream_free_ns) done_ns = std::max(done_ns, stream.second);
  return CUDA_SUCCESS;
}
CUresult cuDeviceGet(CUdevice* device, int ordinal) { return *device = ordinal, CUDA_SUCCESS; }
CUresult cuDeviceGetName(char* name, int size, CUdevice) {
  return strncpy(name, "Fake H100", size), CUDA_SUCCESS;
}
CUresult cuDeviceGetUuid_v2(CUuuid* uuid, CUdevice device) {
  return memset(uuid, 0xa0 + device, sizeof *uuid), CUDA_SUCCESS;
}
CUresult cuDeviceTotalMem_v2(size_t* bytes, CUdevice) {
  return TRACED(cuDeviceTotalMem_v2, nullptr, [&](uint32_t) { return *bytes = 80ull << 30, CUDA_SUCCESS; });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice) {
#define LIMIT(name, limit)            \
  {                                   \
    CU_DEVICE_ATTRIBUTE_##name, limit \
  }
  const std::map<int, int> limits{LIMIT(MULTIPROCESSOR_COUNT, 132),
                                  LIMIT(COMPUTE_CAPABILITY_MAJOR, 9),
                                  LIMIT(COMPUTE_CAPABILITY_MINOR, 0),
                                  LIMIT(WARP_SIZE, 32),
                                  LIMIT(CLOCK_RATE, 1'000'000),
                                  LIMIT(MEMORY_CLOCK_RATE, 2500000),
                                  LIMIT(GLOBAL_MEMORY_BUS_WIDTH, 6400),
                                  LIMIT(MAX_THREADS_PER_BLOCK, 1024),
                                  LIMIT(MAX_THREADS_PER_MULTIPROCESSOR, 2048),
                                  LIMIT(MAX_REGISTERS_PER_BLOCK, 65536),
                                  LIMIT(MAX_REGISTERS_PER_MULTIPROCESSOR, 65536),
                                  LIMIT(MAX_SHARED_MEMORY_PER_BLOCK, 49152),
                                  LIMIT(MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 232448),
                                  LIMIT(RESERVED_SHARED_MEMORY_PER_BLOCK, 1024),
                                  LIMIT(MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, 233472)};
  return initialised ? (*value = limits.at(attribute), CUDA_SUCCESS) : CUDA_ERROR_NOT_INITIALIZED;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  static uint32_t contexts = 0;
  if (primary[device]) return *context = reinterpret_cast<CUcontext>(primary[device]), CUDA_SUCCESS;
  std::ofstream(fake::shared_file("pids", device), std::ios::app) << getpid() << std::endl;
  *context =
      reinterpret_cast<CUcontext>(current = primary[device] = new Context{uint32_t(device), ++contexts});
  return announce(CUPTI_CBID_RESOURCE_CONTEXT_CREATED), CUDA_SUCCESS;
}
CUresult cuDevicePrimaryCtxRelease_v2(CUdevice) { return CUDA_SUCCESS; }
CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned*, int* active) {
  return *active = primary[device] != nullptr, CUDA_SUCCESS;
}
CUresult cuCtxGetCurrent(CUcontext* context) {
  return *context = reinterpret_cast<CUcontext>(current), CUDA_SUCCESS;
}
CUresult cuDevicePrimaryCtxReset_v2(CUdevice device) {
  primary[device] = nullptr;
  return wait(), announce(CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING), CUDA_SUCCESS;
}
CUresult cuCtxSetCurrent(CUcontext context) {
  return current = reinterpret_cast<Context*>(context), CUDA_SUCCESS;
}
CUresult cuCtxGetDevice(CUdevice* device) { return *device = current->device, CUDA_SUCCESS; }
CUresult cuCtxSynchronize() {
  return TRACED(cuCtxSynchronize, nullptr, [](uint32_t) { return wait(); });
}
CUresult cuModuleLoadData(CUmodule*, const void*) { return CUDA_SUCCESS; }
CUresult cuModuleGetFunction(CUfunction* function, CUmodule, const char* name) {
  const cuModuleGetFunction_params params{function, nullptr, name};
  return TRACED(cuModuleGetFunction, &params, [&](uint32_t) {
    return *function = CUfunction(fakeKernel(name, 16, 0, 0, 100'000)), CUDA_SUCCESS;
  });
}

// Every handle is a CUkernel, as with the runtime's launches.
CUresult cuFuncGetAttribute(int*, CUfunction_attribute, CUfunction) { return CUDA_ERROR_INVALID_HANDLE; }
CUresult cuKernelGetAttribute(int* value, CUfunction_attribute attribute, CUkernel handle, CUdevice) {
  if (!is_kernel(handle)) return CUDA_ERROR_INVALID_HANDLE;
  const auto& kernel = *reinterpret_cast<Kernel*>(handle);
  return *value = attribute == CU_FUNC_ATTRIBUTE_NUM_REGS            ? kernel.registers
                  : attribute == CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES ? kernel.shared_bytes
                                                                     : kernel.local_bytes,
         CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction f, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
                        unsigned bz, unsigned shared, CUstream stream, void**, void**) {
  const cuLaunchKernel_params params{f, gx, gy, gz, bx, by, bz, shared, stream, nullptr, nullptr};
  return TRACED(
      cuLaunchKernel, &params,
      [&](uint32_t call) { return launch(call, f, {gx, gy, gz, bx, by, bz, shared, stream, nullptr, 0}); },
      name_of(f));
}
CUresult cuLaunchKernelEx_ptsz(const CUlaunchConfig* config, CUfunction f, void**, void**) {
  const cuLaunchKernelEx_ptsz_params params{config, f, nullptr, nullptr};
  return TRACED(
      cuLaunchKernelEx_ptsz, &params, [&](uint32_t call) { return launch(call, f, *config); }, name_of(f));
}

CUresult cuMemAlloc_v2(CUdeviceptr* address, size_t bytes) {
  return TRACED(cuMemAlloc_v2, nullptr, [&](uint32_t call) {
    if (bytes > 80ull << 30) return CUDA_ERROR_OUT_OF_MEMORY;
    for (*address = 1ull << 40; allocations.count(*address);)
      *address += 1ull << 37;  // freed addresses come back
    allocations[*address] = bytes;
    return note_memory(CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_ALLOCATION, *address, call);
  });
}
CUresult cuMemFree_v2(CUdeviceptr address) {
  return TRACED(cuMemFree_v2, nullptr, [&](uint32_t call) {
    return note_memory(CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_RELEASE, address, call),
           allocations.erase(address), CUDA_SUCCESS;
  });
}
CUresult cuMemcpyHtoD_v2(CUdeviceptr, const void*, size_t bytes) {
  return TRACED(cuMemcpyHtoD_v2, nullptr, [&](uint32_t call) { return copy(call, true, bytes); });
}
CUresult cuMemcpyDtoH_v2(void*, CUdeviceptr, size_t bytes) {
  return TRACED(cuMemcpyDtoH_v2, nullptr, [&](uint32_t call) { return copy(call, false, bytes); });
}
CUresult cuMemsetD8_v2(CUdeviceptr, unsigned char, size_t bytes) {
  MemsetRecord record{};
  record.bytes = bytes;
  return TRACED(cuMemsetD8_v2, nullptr, [&](uint32_t call) {
    return schedule(record, CUPTI_ACTIVITY_KIND_MEMSET, call, nullptr, 1000), sticky;
  });
}

// As in the real one, only access to a mapping makes a memory record.
CUresult cuMemSetAccess(CUdeviceptr address, size_t bytes, const CUmemAccessDesc*, size_t) {
  allocations[address] = bytes;
  return TRACED(cuMemSetAccess, nullptr, [&](uint32_t call) {
    return note_memory(CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_ALLOCATION, address, call);
  });
}
CUresult cuMemCreate(CUmemGenericAllocationHandle* handle, size_t bytes, const CUmemAllocationProp* where,
                     unsigned long long) {
  const cuMemCreate_params params{handle, bytes, where, 0};
  return TRACED(cuMemCreate, &params, [&](uint32_t call) { return *handle = call, CUDA_SUCCESS; });
}
CUresult cuMemMap(CUdeviceptr address, size_t bytes, size_t, CUmemGenericAllocationHandle handle,
                  unsigned long long) {
  const cuMemMap_params params{address, bytes, 0, handle, 0};
  return TRACED(cuMemMap, &params, [](uint32_t) { return CUDA_SUCCESS; });
}
CUresult cuMemUnmap(CUdeviceptr address, size_t bytes) {
  const cuMemUnmap_params params{address, bytes};
  return TRACED(cuMemUnmap, &params, [](uint32_t) { return CUDA_SUCCESS; });
}
CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
  const cuMemRelease_params params{handle};
  return TRACED(cuMemRelease, &params, [](uint32_t) { return CUDA_SUCCESS; });
}
}
