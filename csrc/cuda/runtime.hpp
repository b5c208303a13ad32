// Every call to the CUDA runtime, each one checked.
//
// All work goes to the legacy default stream, which is the one that DLPack producers are asked to
// order their arrays with. A call waits for its work before it returns, so its results are ready on
// every stream.
#pragma once

#include <cuda_runtime.h>

#include <memory>
#include <stdexcept>
#include <vector>

#include "cuda/plan.hpp"

namespace lmcts::gpu {

// A MemoryError in Python. Other failures of the runtime are std::runtime_error.
struct OutOfMemory : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// 0 where there is no driver or no card.
int device_count();

// The calling thread's GPU. Like a Device, this throws if there is none, and says why.
int current_device();

// One call's use of a GPU, which is the thread's current one for as long as this lives.
class Device {
 public:
  explicit Device(int index);
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  ~Device();

  int index() const { return index_; }
  const Limits& limits() const;

  // Uninitialised memory that lives as long as this object. Null if `count` is 0.
  template <class T>
  T* scratch(Index count) {
    return count == 0 ? nullptr : static_cast<T*>(scratch_bytes(count * sizeof(T)));
  }

  // Memory for a result. Its last owner may drop it on any thread, with work on it still queued on
  // any stream.
  std::shared_ptr<void> result(std::size_t bytes);

  // These two return once the host's side of the copy is done.
  template <class T>
  void upload(T* to, const T* from, Index count) {
    copy(to, from, count * sizeof(T), cudaMemcpyHostToDevice);
  }
  template <class T>
  void download(T* to, const T* from, Index count) {
    copy(to, from, count * sizeof(T), cudaMemcpyDeviceToHost);
  }

  template <class T>
  T read(const T* from) {
    T value;
    download(&value, from, 1);
    return value;
  }

  void fill(void* to, unsigned char byte, std::size_t bytes);
  void wait();

  template <class Arguments>
  void launch(void (*kernel)(Arguments), const Launch& shape, const Arguments& arguments) {
    prepare(reinterpret_cast<const void*>(kernel), shape);
    cudaLaunchAttribute cooperative = {};
    cooperative.id = cudaLaunchAttributeCooperative;
    cooperative.val.cooperative = 1;
    cudaLaunchConfig_t config = {};
    config.gridDim = dim3(static_cast<unsigned>(shape.blocks));
    config.blockDim = dim3(static_cast<unsigned>(shape.threads));
    config.dynamicSmemBytes = static_cast<std::size_t>(shape.shared_bytes);
    config.stream = cudaStreamLegacy;
    config.attrs = shape.cooperative ? &cooperative : nullptr;
    config.numAttrs = shape.cooperative ? 1 : 0;
    check(cudaLaunchKernelEx(&config, kernel, arguments), "cudaLaunchKernelEx");
  }

  // What the process keeps for each GPU.
  class Card;

  static void check(cudaError_t status, const char* call);

 private:
  void* scratch_bytes(std::size_t bytes);
  void copy(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind);
  void prepare(const void* kernel, const Launch& shape);

  // Makes a GPU current, and restores the thread's context, or its lack of one.
  class Selection {
   public:
    explicit Selection(int index);
    Selection(const Selection&) = delete;
    Selection& operator=(const Selection&) = delete;
    ~Selection();

   private:
    void* previous_;
  };

  int index_;
  Selection selection_;
  Card& card_;
  std::vector<void*> scratch_;
};

}  // namespace lmcts::gpu
