// The GPU's twins of the samplers in cpu/kernels.hpp, with the same defaults and the same errors.
//
// Every array of a request is in device memory, but for `step_sizes` and the memos. The results are
// complete when a sampler returns.
#pragma once

#include <functional>

#include "common/request.hpp"
#include "cuda/runtime.hpp"

namespace lmcts::gpu {

// Called between the pieces of a long call, which it may stop by throwing.
using Poll = std::function<void()>;

// Returns the steps taken.
template <class T>
Index sample(Device& device, const LinearRequest<T>& request, const Poll& poll);

template <class T>
Schedule sample_glm(Device& device, const GlmRequest<T>& request, const Poll& poll);

}  // namespace lmcts::gpu
