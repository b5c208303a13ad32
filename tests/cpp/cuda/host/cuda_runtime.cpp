// Device memory is host memory that starts as NaN and, under AddressSanitizer, that the host may
// not touch. A kernel may be given no other. The functions at the end are for the tests, through
// ctypes.
#include "cuda_runtime.h"

#include <sys/mman.h>

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <string>
#include <utility>

#include "threads.hpp"

extern "C" {
[[gnu::weak]] void __asan_poison_memory_region(const volatile void*, std::size_t);
[[gnu::weak]] void __asan_unpoison_memory_region(const volatile void*, std::size_t);
}

namespace {

// By cudaDeviceAttr. The second has little shared memory, no pools, and so slow a clock that every
// call goes in pieces. The third has an H100's blocks. The first and the third are peers.
constexpr int kDevices = 3;
constexpr int kAttributes[kDevices][cudaDevAttrWarpSize + 1] = {
    {3, 64, 64, 48 << 10, 96 << 10, 1'500'000, 1, 1, 32},
    {2, 32, 64, 2 << 10, 2 << 10, 400, 1, 0, 32},
    {2, 1024, 256, 48 << 10, 227 << 10, 1'500'000, 1, 1, 32},
};

struct Block {
  std::size_t bytes;
  int device;
};

struct State {
  std::mutex mutex;
  std::map<const char*, Block> blocks;
  std::size_t used = 0, capacity = SIZE_MAX;
  std::map<std::pair<int, const void*>, int> shared_limits;
  long calls_to_failure = -1;
  cudaError_t failure = cudaErrorUnknown;
  std::string launches, reported;
  unsigned chosen = 0, pool_readers[kDevices] = {};  // A bit for each device.
  long downloads = 0;
};
State& state = *new State;
__thread int current;
// A context is the address of its device's attributes. Without one, `current` stays as it was.
__thread const void* context;

int get_context(const void** found) { return *found = context, 0; }
int set_context(const void* wanted) {
  context = wanted;
  for (int device = 0; device < kDevices; ++device) {
    if (wanted == kAttributes[device]) current = device;
  }
  return 0;
}

int attribute(cudaDeviceAttr which) { return kAttributes[current][which]; }

// Runs one call of the runtime, unless it is the one that is to fail.
template <class Call>
cudaError_t guarded(Call call) {
  const std::lock_guard lock(state.mutex);
  return state.calls_to_failure-- == 0 ? state.failure : call();
}

bool on_device(const void* address, std::size_t bytes) {
  const char* first = static_cast<const char*>(address);
  auto block = state.blocks.upper_bound(first);
  if (block-- == state.blocks.begin()) return false;
  return block->second.device == current && first + bytes <= block->first + block->second.bytes;
}

void lock_memory(bool locked) {
  const auto change = locked ? __asan_poison_memory_region : __asan_unpoison_memory_region;
  if (!change) return;
  for (const auto& [address, block] : state.blocks) change(address, block.bytes);
}

template <class Work>
cudaError_t as_device(Work work) {
  lock_memory(false);
  work();
  lock_memory(true);
  return cudaSuccess;
}

void refuse_host_pointers(const host::Kernel& kernel) {
  for (std::size_t i = 0; i < kernel.argument_bytes / 8; ++i) {
    const std::uintptr_t word = static_cast<const std::uintptr_t*>(kernel.arguments)[i];
    unsigned char resident;
    // Lower down lies a sanitizer's shadow memory, and a piece's two step numbers can point there.
    constexpr std::uintptr_t kLowestHostAddress = 0x5500'0000'0000;
    const bool mapped = word >= kLowestHostAddress &&
                        mincore(reinterpret_cast<void*>(word & -4096), 1, &resident) == 0;
    if (mapped && !on_device(reinterpret_cast<void*>(word), 0)) {
      host::fail("a kernel was given a pointer that is not to its device's memory");
    }
  }
}

std::size_t shared_limit(const void* kernel) {
  const auto raised = state.shared_limits.find({current, kernel});
  if (raised != state.shared_limits.end()) return raised->second;
  return attribute(cudaDevAttrMaxSharedMemoryPerBlock);
}

}  // namespace

cudaError_t host::launch(const cudaLaunchConfig_t& config, const Kernel& kernel) {
  return guarded([&] {
    const unsigned blocks = config.gridDim.x, threads = config.blockDim.x;
    const bool together = config.numAttrs > 0 && config.attrs->val.cooperative;
    if (blocks == 0 || threads == 0 || threads > kernel.most_threads ||
        threads > unsigned(attribute(cudaDevAttrMaxThreadsPerBlock))) {
      return cudaErrorInvalidConfiguration;
    }
    if (config.dynamicSmemBytes > shared_limit(kernel.address)) return cudaErrorInvalidValue;
    if (together && blocks > unsigned(attribute(cudaDevAttrMultiProcessorCount))) {
      return cudaErrorCooperativeLaunchTooLarge;
    }
    refuse_host_pointers(kernel);
    state.launches += kernel.name + std::string(together ? " cooperative\n" : "\n");
    return as_device(
        [&] { run_grid(blocks, threads, config.dynamicSmemBytes, together, kernel.body); });
  });
}

extern "C" {

const char* cudaGetErrorName(cudaError_t error) {
  return error == cudaErrorUnknown ? "cudaErrorUnknown" : "an error of the caller's";
}
const char* cudaGetErrorString(cudaError_t) { return "the pretend GPU refused"; }
cudaError_t cudaGetLastError() { return cudaSuccess; }

cudaError_t cudaGetDeviceCount(int* count) {
  *count = kDevices;
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int* device) {
  return guarded([&] { return *device = current, cudaSuccess; });
}

cudaError_t cudaSetDevice(int device) {
  if (device < 0 || device >= kDevices) return cudaErrorInvalidDevice;
  return guarded([&] {
    state.chosen |= 1u << device;
    return set_context(kAttributes[device]), cudaSuccess;
  });
}

cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** address, unsigned,
                                             unsigned long long, void*) {
  *address = nullptr;
  if (std::strcmp(name, "cuCtxGetCurrent") == 0) *address = reinterpret_cast<void*>(get_context);
  if (std::strcmp(name, "cuCtxSetCurrent") == 0) *address = reinterpret_cast<void*>(set_context);
  return cudaSuccess;
}

cudaError_t cudaDeviceCanAccessPeer(int* possible, int device, int peer) {
  return *possible = device != peer && device + peer == 2, cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr which, int device) {
  return guarded([&] { return *value = kAttributes[device][which], cudaSuccess; });
}

cudaError_t cudaDeviceSynchronize() { return cudaStreamSynchronize(cudaStreamLegacy); }
cudaError_t cudaStreamSynchronize(cudaStream_t) {
  return guarded([] { return cudaSuccess; });
}

cudaError_t cudaMalloc(void** memory, std::size_t bytes) {
  return guarded([&] {
    if (state.used + bytes > state.capacity || posix_memalign(memory, 256, bytes) != 0) {
      return cudaErrorMemoryAllocation;
    }
    state.blocks[static_cast<char*>(*memory)] = {bytes, current};
    state.used += bytes;
    return as_device([&] { std::memset(*memory, 0xFF, bytes); });
  });
}

cudaError_t cudaFree(void* memory) {
  const std::lock_guard lock(state.mutex);
  const auto block = state.blocks.find(static_cast<char*>(memory));
  if (block == state.blocks.end()) host::fail("freed what was not allocated");
  return as_device([&] {
    state.used -= block->second.bytes;
    state.blocks.erase(block);
    std::free(memory);
  });
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps* properties) {
  if (!kAttributes[properties->location.id][cudaDevAttrMemoryPoolsSupported]) {
    return cudaErrorInvalidValue;
  }
  *pool = new cudaMemPoolProps(*properties);
  return cudaSuccess;
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t pool, int, void*) {
  return cudaMemPoolTrimTo(pool, 0);
}
cudaError_t cudaMemPoolSetAccess(cudaMemPool_t pool, const cudaMemAccessDesc* access, std::size_t) {
  if (access->flags != cudaMemAccessFlagsProtReadWrite) return cudaErrorInvalidValue;
  return guarded([&] {
    return state.pool_readers[pool->location.id] |= 1u << access->location.id, cudaSuccess;
  });
}
cudaError_t cudaMemPoolTrimTo(cudaMemPool_t pool, std::size_t) {
  return pool ? cudaSuccess : cudaErrorInvalidValue;
}

cudaError_t cudaMallocFromPoolAsync(void** memory, std::size_t bytes, cudaMemPool_t pool,
                                    cudaStream_t) {
  return pool->location.id == current ? cudaMalloc(memory, bytes) : cudaErrorInvalidValue;
}
cudaError_t cudaFreeAsync(void* memory, cudaStream_t) { return cudaFree(memory); }

cudaError_t cudaMemcpy(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind) {
  return guarded([&] {
    const bool up = kind == cudaMemcpyHostToDevice;
    if (on_device(to, bytes) != up || on_device(from, bytes) == up) return cudaErrorInvalidValue;
    state.downloads += !up;
    return as_device([&] { std::memcpy(to, from, bytes); });
  });
}

cudaError_t cudaMemsetAsync(void* to, int byte, std::size_t bytes, cudaStream_t) {
  return guarded([&] {
    if (!on_device(to, bytes)) return cudaErrorInvalidValue;
    return as_device([&] { std::memset(to, byte, bytes); });
  });
}

cudaError_t cudaFuncSetAttribute(const void* kernel, int, int value) {
  return guarded([&] {
    if (value > attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin)) return cudaErrorInvalidValue;
    state.shared_limits[{current, kernel}] = value;
    return cudaSuccess;
  });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* kernel, int,
                                                          std::size_t shared_bytes) {
  return guarded([&] { return *blocks = shared_bytes <= shared_limit(kernel), cudaSuccess; });
}

// The devices on which cudaSetDevice would have made a context since the last time, as bits.
unsigned host_devices_chosen() { return std::exchange(state.chosen, 0); }
unsigned host_pool_readers(int device) { return state.pool_readers[device]; }
// The copies to the host since the last time, each of which waits for the device.
int host_downloads() { return static_cast<int>(std::exchange(state.downloads, 0)); }

std::size_t host_memory_used() { return state.used; }
void host_limit_memory(std::size_t bytes) { state.capacity = bytes; }

// Lets `calls` calls through and fails the next. Returns what was left of the last such count.
long host_fail_after(long calls) { return std::exchange(state.calls_to_failure, calls); }
void host_fail_with(cudaError_t error) { state.failure = error; }

// The jobs launched since the last time, one to a line.
const char* host_launches() {
  state.reported = std::exchange(state.launches, {});
  return state.reported.c_str();
}
}
