#include "cuda/runtime.hpp"

#include <cstdint>
#include <map>
#include <mutex>
#include <new>
#include <string>
#include <utility>

#include "common/errors.hpp"

namespace lmcts::gpu {
namespace {

// Freed memory that stays in our pool for the next call, and that dropped results may hold until
// they are freed together.
constexpr std::uint64_t kPooledBytes = 256 << 20;
constexpr std::size_t kRetiredBytes = 16 << 20, kRetiredResults = 1024;

// For destructors, which cannot throw. A failure that matters is sticky, so the next call raises
// it.
void forgive(cudaError_t status) {
  if (status != cudaSuccess) static_cast<void>(cudaGetLastError());
}

int attribute(cudaDeviceAttr which, int index) {
  int value = 0;
  Device::check(cudaDeviceGetAttribute(&value, which, index), "cudaDeviceGetAttribute");
  return value;
}

std::string advice(cudaError_t status) {
  switch (status) {
    case cudaErrorInsufficientDriver:
      return "there is no NVIDIA driver, or it is too old for CUDA " +
             std::to_string(CUDART_VERSION / 1000);
    case cudaErrorNoDevice:
      return "the NVIDIA driver sees no GPU";
    case cudaErrorInitializationError:
      return "CUDA could not start, as in a child forked after its parent used it";
    case cudaErrorNoKernelImageForDevice:
      return "lmcts was not built for this card; rebuild it with LMCTS_CUDA_ARCHITECTURES=native";
    default:
      return cudaGetErrorString(status);
  }
}

// The driver's own functions, since the runtime cannot leave a GPU but by making a context on
// another. They are looked up, so that the module loads without a driver.
class Contexts {
 public:
  static void* current() {
    void* context = nullptr;
    Device::check(static_cast<cudaError_t>(found().get_(&context)), "cuCtxGetCurrent");
    return context;
  }

  // Follows a call of `current`. A failure that matters is sticky.
  static void restore(void* context) { found().set_(context); }

 private:
  static const Contexts& found() {
    static const Contexts contexts;
    return contexts;
  }

  template <class Function>
  static Function* look_up(const char* name) {
    void* address = nullptr;
#if CUDART_VERSION >= 12050
    const cudaError_t status =
        cudaGetDriverEntryPointByVersion(name, &address, 12000, cudaEnableDefault, nullptr);
#else
    const cudaError_t status = cudaGetDriverEntryPoint(name, &address, cudaEnableDefault, nullptr);
#endif
    Device::check(status == cudaSuccess && !address ? cudaErrorInsufficientDriver : status, name);
    return reinterpret_cast<Function*>(address);
  }

  int (*get_)(void**) = look_up<int(void**)>("cuCtxGetCurrent");
  int (*set_)(void*) = look_up<int(void*)>("cuCtxSetCurrent");
};

}  // namespace

void Device::check(cudaError_t status, const char* call) {
  if (status == cudaSuccess) return;
  forgive(status);
  const std::string message = "cannot use the GPU: " + advice(status) + " (" + call + " gave " +
                              cudaGetErrorName(status) + ")";
  // Making a context and loading a kernel take memory too.
  if (status == cudaErrorMemoryAllocation) throw OutOfMemory(message);
  throw std::runtime_error(message);
}

int device_count() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  forgive(status);
  return status == cudaSuccess ? count : 0;
}

int current_device() {
  int index = 0;
  Device::check(cudaGetDevice(&index), "cudaGetDevice");
  // With no context the runtime may still name the GPU of our last call.
  return Contexts::current() ? index : 0;
}

Device::Selection::Selection(int index) {
  static_cast<void>(current_device());  // Says why if there is no GPU at all.
  if (const int count = device_count(); index >= count) {
    throw std::runtime_error("cannot use the GPU: there is no cuda:" + std::to_string(index) +
                             " among the " + std::to_string(count) + " that the driver sees");
  }
  previous_ = Contexts::current();
  check(cudaSetDevice(index), "cudaSetDevice");
}

Device::Selection::~Selection() { Contexts::restore(previous_); }

// Every method but `retire` needs the card to be current.
class Device::Card {
 public:
  // Cards are never destroyed, since results can outlive the runtime as the process exits.
  static Card& at(int index) {
    static std::mutex mutex;
    static auto& cards = *new std::map<int, Card>;
    const std::lock_guard lock(mutex);
    return cards.try_emplace(index, index).first->second;
  }

  explicit Card(int index)
      : limits{.multiprocessors = attribute(cudaDevAttrMultiProcessorCount, index),
               .block_threads = attribute(cudaDevAttrMaxThreadsPerBlock, index),
               .resident_threads = attribute(cudaDevAttrMaxThreadsPerMultiProcessor, index),
               .shared_bytes = attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin, index),
               .kilohertz = attribute(cudaDevAttrClockRate, index),
               .cooperative = attribute(cudaDevAttrCooperativeLaunch, index) != 0},
        default_shared_bytes(attribute(cudaDevAttrMaxSharedMemoryPerBlock, index)),
        index_(index) {
    if (attribute(cudaDevAttrWarpSize, index) != kWarp) {
      throw std::runtime_error("cannot use the GPU: its warps are not 32 threads wide");
    }
    if (!attribute(cudaDevAttrMemoryPoolsSupported, index)) return;
    // A pool of our own, so as not to change the settings of the one that others share.
    cudaMemPoolProps properties = {};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.handleTypes = cudaMemHandleTypeNone;
    properties.location.type = cudaMemLocationTypeDevice;
    properties.location.id = index;
    check(cudaMemPoolCreate(&pool_, &properties), "cudaMemPoolCreate");
    std::uint64_t threshold = kPooledBytes;
    check(cudaMemPoolSetAttribute(pool_, cudaMemPoolAttrReleaseThreshold, &threshold),
          "cudaMemPoolSetAttribute");
    for (int peer = 0; peer < device_count(); ++peer) {
      if (peer != index) open_pool_to(peer);
    }
  }

  void* allocate(std::size_t bytes) {
    if (void* memory = try_allocate(bytes)) return memory;
    free_retired();
    check(cudaStreamSynchronize(cudaStreamLegacy), "cudaStreamSynchronize");
    if (pool_) check(cudaMemPoolTrimTo(pool_, 0), "cudaMemPoolTrimTo");
    if (void* memory = try_allocate(bytes)) return memory;
    throw OutOfMemory("cuda:" + std::to_string(index_) + " is out of memory: it has no room for " +
                      show(static_cast<double>(bytes) / (1 << 20)) + " MiB more");
  }

  // For memory that only our stream has used.
  void free(void* memory) {
    forgive(pool_ ? cudaFreeAsync(memory, cudaStreamLegacy) : cudaFree(memory));
  }

  // For memory that any stream may still be using. This makes no call of the runtime, since whoever
  // drops a result may hold the GIL or be capturing a CUDA graph.
  void retire(void* memory, std::size_t bytes) noexcept {
    try {
      const std::lock_guard lock(mutex_);
      retired_.push_back(memory);
      retired_bytes_ += bytes;
    } catch (const std::bad_alloc&) {
      // A deleter cannot throw, so the memory is lost.
    }
  }

  // Freeing retired memory takes a wait for the whole device, so small results are left to add up.
  void free_retired_if_due() {
    {
      const std::lock_guard lock(mutex_);
      if (retired_bytes_ < kRetiredBytes && retired_.size() < kRetiredResults) return;
    }
    free_retired();
  }

  const Limits limits;
  const int default_shared_bytes;

 private:
  // A library that enables peer access expects to read a result from another GPU, but that setting
  // does not cover pools. A peer that cannot be added is no reason to refuse this GPU.
  void open_pool_to(int peer) {
    int possible = 0;
    forgive(cudaDeviceCanAccessPeer(&possible, peer, index_));
    if (!possible) return;
    cudaMemAccessDesc access = {};
    access.location.type = cudaMemLocationTypeDevice;
    access.location.id = peer;
    access.flags = cudaMemAccessFlagsProtReadWrite;
    forgive(cudaMemPoolSetAccess(pool_, &access, 1));
  }

  void* try_allocate(std::size_t bytes) {
    void* memory = nullptr;
    const cudaError_t status =
        pool_ ? cudaMallocFromPoolAsync(&memory, bytes, pool_, cudaStreamLegacy)
              : cudaMalloc(&memory, bytes);
    if (status == cudaErrorMemoryAllocation) {
      forgive(status);
      return nullptr;
    }
    check(status, pool_ ? "cudaMallocFromPoolAsync" : "cudaMalloc");
    return memory;
  }

  void free_retired() {
    // The wait covers only what was retired before it began.
    std::vector<void*> retired;
    std::size_t bytes = 0;
    {
      const std::lock_guard lock(mutex_);
      retired.swap(retired_);
      bytes = std::exchange(retired_bytes_, 0);
    }
    try {
      check(cudaDeviceSynchronize(), "cudaDeviceSynchronize");
    } catch (...) {
      const std::lock_guard lock(mutex_);
      retired_.insert(retired_.end(), retired.begin(), retired.end());
      retired_bytes_ += bytes;
      throw;
    }
    for (void* memory : retired) free(memory);
  }

  int index_;
  cudaMemPool_t pool_ = nullptr;
  std::mutex mutex_;
  std::vector<void*> retired_;
  std::size_t retired_bytes_ = 0;
};

Device::Device(int index) : index_(index), selection_(index), card_(Card::at(index)) {
  card_.free_retired_if_due();
}

Device::~Device() {
  for (void* memory : scratch_) card_.free(memory);
  // After an error, kernels may still be reading arrays that the caller is about to release.
  forgive(cudaStreamSynchronize(cudaStreamLegacy));
}

const Limits& Device::limits() const { return card_.limits; }

void* Device::scratch_bytes(std::size_t bytes) {
  scratch_.reserve(scratch_.size() + 1);
  return scratch_.emplace_back(card_.allocate(bytes));
}

std::shared_ptr<void> Device::result(std::size_t bytes) {
  if (bytes == 0) return nullptr;
  return {card_.allocate(bytes),
          [&card = card_, bytes](void* memory) { card.retire(memory, bytes); }};
}

void Device::copy(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind) {
  if (bytes > 0) check(cudaMemcpy(to, from, bytes, kind), "cudaMemcpy");
}

void Device::fill(void* to, unsigned char byte, std::size_t bytes) {
  if (bytes > 0) check(cudaMemsetAsync(to, byte, bytes, cudaStreamLegacy), "cudaMemsetAsync");
}

void Device::wait() { check(cudaStreamSynchronize(cudaStreamLegacy), "cudaStreamSynchronize"); }

void Device::prepare(const void* kernel, const Launch& shape) {
  if (shape.shared_bytes > card_.default_shared_bytes) {
    // Always the most there is, so that threads launching other shapes cannot undercut each other.
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                               static_cast<int>(limits().shared_bytes)),
          "cudaFuncSetAttribute");
  }
  if (!shape.cooperative) return;
  int resident = 0;
  check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&resident, kernel, shape.threads,
                                                      static_cast<std::size_t>(shape.shared_bytes)),
        "cudaOccupancyMaxActiveBlocksPerMultiprocessor");
  if (shape.blocks > Index{resident} * limits().multiprocessors) {
    check(cudaErrorCooperativeLaunchTooLarge, "the occupancy check");
  }
}

}  // namespace lmcts::gpu
