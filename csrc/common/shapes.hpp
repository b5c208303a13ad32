// From the shapes and strides of a call's arrays to a request, on either device.
//
// First `linear_shape` or `glm_shape` checks shapes and limits, touching no data. The caller then
// copies whatever is not `dense`, and `linear_request` or `glm_request` binds the arrays.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "common/errors.hpp"
#include "common/request.hpp"

namespace lmcts {

struct Shape {
  int axes = 0;
  Index extent[kMaxAxes + 2] = {};

  Index from_end(int place) const { return extent[axes - place]; }
  Index size() const {
    Index product = 1;
    for (int axis = 0; axis < axes; ++axis) product *= extent[axis];
    return product;
  }
};

inline std::string show(const Shape& shape) {
  std::string text = "(";
  for (int axis = 0; axis < shape.axes; ++axis) {
    text += (axis ? ", " : "") + std::to_string(shape.extent[axis]);
  }
  return text + (shape.axes == 1 ? ",)" : ")");
}

// An array argument: leading axes, which broadcast, and then `item_axes` axes of one item.
struct View {
  const char* name = nullptr;  // Null when the argument was not given.
  const void* data = nullptr;
  int item_axes = 0;
  Shape shape;
  Index stride[kMaxAxes + 2] = {};  // In numbers.

  View() = default;

  // `strides` are in units of 1/`unit` of a number: bytes for NumPy, numbers for DLPack. Null
  // strides mean C order.
  template <class Size>
  View(const char* name, int item_axes, const void* data, Index axes, const Size* extents,
       const Size* strides, Index unit = 1)
      : name(name), data(data), item_axes(item_axes) {
    if (axes > kMaxAxes + item_axes) {
      refuse(name + (" has " + std::to_string(axes)) + " axes",
             "at most " + std::to_string(kMaxAxes + item_axes));
    }
    shape.axes = static_cast<int>(axes);
    Index packed = 1;
    for (int axis = shape.axes - 1; axis >= 0; --axis) {
      shape.extent[axis] = extents[axis];
      stride[axis] = strides ? strides[axis] / unit : packed;
      packed *= extents[axis];
    }
  }

  explicit operator bool() const { return name != nullptr; }
  int leading_axes() const { return shape.axes - item_axes; }
  bool repeats(int axis) const {
    return shape.extent[axis] == 1 || (axis < leading_axes() && stride[axis] == 0);
  }

  Shape leading_shape() const {
    Shape leading = shape;
    leading.axes = std::max(0, leading_axes());
    return leading;
  }

  bool broadcast() const {
    for (int axis = 0; axis < leading_axes(); ++axis) {
      if (stride[axis] == 0 && shape.extent[axis] > 1) return true;
    }
    return false;
  }

  // Whether it is in C order, leaving aside leading axes that repeat one item.
  bool dense() const {
    Index packed = 1;
    for (int axis = shape.axes - 1; axis >= 0 && packed > 0; --axis) {
      if (repeats(axis)) continue;
      if (stride[axis] != packed && shape.extent[axis] > 0) return false;
      packed *= shape.extent[axis];
    }
    return true;
  }
};

// The arguments that are not arrays, each already within its range.
struct Options {
  std::optional<Index> chains, steps;
  std::optional<double> step_size;
  double temperature = 1;
  std::uint64_t seed = 0;
  Sampler sampler = Sampler::kLangevin;
  bool continues = false;  // Whether `start` is a Draw's.
  // In place of `step_size`: one for each V as the caller gave it, in C order.
  std::vector<double> step_sizes;
};

struct GlmOptions {
  Family family = Family::kBernoulli;
  double ridge = 1;
  std::optional<Index> batch_size;
  bool variance_reduction = false;
};

struct LinearViews {
  View V, b, arms, start, momentum;  // V and arms have 2 item axes, and the others 1.
};

struct GlmViews {
  View X, rewards, weights, offset, ridge, prior_mean, arms, start, momentum;  // Likewise.
};

inline void check_size(const char* name, double numbers) {
  if (numbers <= kMaxElements) return;
  refuse(name + (" would hold " + show(numbers)) + " numbers",
         "at most " + std::to_string(kMaxElements));
}

namespace detail {

[[noreturn]] inline void refuse_shape(const View& view, const std::string& expected) {
  refuse(view.name + (" has shape " + show(view.shape)), expected);
}

inline void check_size(const View& view) {
  double numbers = 1;
  for (int axis = 0; axis < view.shape.axes; ++axis) {
    if (!view.repeats(axis)) numbers *= view.shape.extent[axis];
  }
  lmcts::check_size(view.name, numbers);
}

// Widens `batch`, whose axes are held last first, to take in the leading axes of `view`.
inline void broadcast(const View& view, Shape& batch) {
  const Shape before = batch;
  for (int place = 0; place < view.leading_axes(); ++place) {
    const Index extent = view.shape.extent[view.leading_axes() - 1 - place];
    if (extent == 0) refuse_shape(view, "no empty axis");
    if (place == batch.axes) batch.extent[batch.axes++] = 1;
    if (batch.extent[place] == 1) batch.extent[place] = extent;
    if (extent != 1 && extent != batch.extent[place]) {
      Shape others = before;
      std::reverse(others.extent, others.extent + others.axes);
      refuse_shape(view, "leading axes that broadcast with " + show(others));
    }
  }
}

// `start` is the last of the views.
inline Shape chain_shape(std::initializer_list<const View*> views, Index dim,
                         const Options& options) {
  Shape batch;
  Index chains = options.chains.value_or(0);
  for (const View* view : views) {
    if (!*view) continue;
    if (view->leading_axes() < 0 || view->shape.from_end(1) != dim) {
      refuse_shape(*view, (view->item_axes == 2 ? "(..., n, " : "(..., ") + show(dim) + ")");
    }
    if (view->item_axes == 2 && view->shape.from_end(2) == 0)
      refuse_shape(*view, "at least one arm");
    check_size(*view);
    // A Draw that was made with `chains` has that axis already.
    if (options.continues && view == views.end()[-1] && view->leading_axes() > batch.axes &&
        view->shape.extent[0] == chains) {
      chains = 0;
    }
    broadcast(*view, batch);
  }
  if (chains) batch.extent[batch.axes++] = chains;
  if (batch.axes > kMaxAxes) {
    refuse("chains makes " + show(batch.axes) + " leading axes", "at most " + show(kMaxAxes));
  }
  std::reverse(batch.extent, batch.extent + batch.axes);
  double numbers = dim;
  for (int axis = 0; axis < batch.axes; ++axis) numbers *= batch.extent[axis];
  lmcts::check_size("theta, over all chains,", numbers);
  return batch;
}

template <class T>
Batched<T> batched(const View& view, const Shape& chains) {
  Batched<T> result;
  if (!view) return result;
  result.data = static_cast<const T*>(view.data);
  result.count = 1;
  result.item_size = view.shape.from_end(1) * (view.item_axes == 2 ? view.shape.from_end(2) : 1);
  result.axes = chains.axes;
  std::copy_n(chains.extent, chains.axes, result.extent);
  for (int axis = view.leading_axes() - 1; axis >= 0; --axis) {
    if (view.repeats(axis)) continue;
    result.stride[axis + chains.axes - view.leading_axes()] = result.count;
    result.count *= view.shape.extent[axis];
  }
  return result;
}

template <class T>
Chains<T> chains(const View& arms, const View& start, const View& momentum, Index dim,
                 const Shape& shape, const Options& options) {
  // Chains that share a start must not share its momentum too.
  const bool one_each = momentum && options.sampler != Sampler::kLangevin &&
                        momentum.shape.size() == shape.size() * dim &&
                        start.shape.size() == momentum.shape.size() && !momentum.broadcast();
  return {.count = shape.size(),
          .dim = dim,
          .arm_count = arms ? arms.shape.from_end(2) : 0,
          .start = batched<T>(start, shape),
          .arms = batched<T>(arms, shape),
          .steps = options.steps,
          .step_size = options.step_size,
          .temperature = options.temperature,
          .seed = options.seed,
          .sampler = options.sampler,
          .continues = options.continues,
          .start_momentum = one_each ? static_cast<const T*>(momentum.data) : nullptr};
}

}  // namespace detail

// The chains' shape, which is that of `arm`, and that of `theta` but for its last axis.
inline Shape linear_shape(const LinearViews& views, const Options& options) {
  const View& V = views.V;
  if (V.shape.axes < 2 || V.shape.from_end(1) != V.shape.from_end(2) || V.shape.from_end(1) < 1 ||
      V.shape.from_end(1) > kMaxDim) {
    detail::refuse_shape(V, "(..., d, d) with d from 1 to " + show(kMaxDim));
  }
  return detail::chain_shape({&V, &views.b, &views.arms, &views.start}, V.shape.from_end(1),
                             options);
}

inline Shape glm_shape(const GlmViews& views, const Options& options) {
  const View& X = views.X;
  if (X.shape.axes != 2 || X.shape.from_end(1) < 1) {
    detail::refuse_shape(X, "(rows, d) with d at least 1");
  }
  detail::check_size(X);
  const Index rows = X.shape.extent[0];
  for (const View* view : {&views.rewards, &views.weights, &views.offset}) {
    if (*view && (view->shape.axes != 1 || view->shape.extent[0] != rows)) {
      detail::refuse_shape(*view, "(" + std::to_string(rows) + ",), one for each row of X");
    }
  }
  const Index dim = X.shape.extent[1];
  for (const View* view : {&views.ridge, &views.prior_mean}) {
    if (*view && (view->shape.axes != 1 || view->shape.extent[0] != dim)) {
      detail::refuse_shape(*view, "(" + std::to_string(dim) + ",), one for each column of X");
    }
  }
  return detail::chain_shape({&views.arms, &views.start}, dim, options);
}

inline void check_mala_shape(const View& X, const GlmOptions& glm) {
  if (glm.batch_size) {
    refuse("batch_size is " + std::to_string(*glm.batch_size) + " but sampler is 'mala'",
           "batch_size=None, as the Metropolis step needs every row");
  }
  if (X.shape.from_end(1) > kMaxMalaDim) {
    detail::refuse_shape(X, "at most " + show(kMaxMalaDim) + " columns with sampler='mala'");
  }
}

// The step sizes of the distinct V's, which a request takes and fills. V is dense.
inline std::vector<double> distinct_step_sizes(const View& V, const Options& options) {
  const Batched<double> items = detail::batched<double>(V, V.leading_shape());
  std::vector<double> distinct(items.count);
  for (Index i = 0; i < std::ssize(options.step_sizes); ++i) {
    double& own = distinct[items.item_of(i)];
    if (own != 0 && own != options.step_sizes[i]) {
      refuse("step_size varies along an axis on which V is broadcast", "a copy of V for each");
    }
    own = options.step_sizes[i];
  }
  return distinct;
}

// Every view must be dense and hold T. The caller sets the request's outputs.
template <class T>
LinearRequest<T> linear_request(const LinearViews& views, const Shape& shape,
                                const Options& options) {
  return {.chains = detail::chains<T>(views.arms, views.start, views.momentum,
                                      views.V.shape.from_end(1), shape, options),
          .V = detail::batched<T>(views.V, shape),
          .b = detail::batched<T>(views.b, shape),
          .has_step_sizes = !options.step_sizes.empty()};
}

template <class T>
GlmRequest<T> glm_request(const GlmViews& views, const Shape& shape, const Options& options,
                          const GlmOptions& glm) {
  const Index rows = views.X.shape.extent[0];
  const Index batch_size = glm.batch_size.value_or(rows) < rows ? *glm.batch_size : 0;
  return {.chains = detail::chains<T>(views.arms, views.start, views.momentum,
                                      views.X.shape.from_end(1), shape, options),
          .family = glm.family,
          .rows = rows,
          .X = static_cast<const T*>(views.X.data),
          .rewards = static_cast<const T*>(views.rewards.data),
          .weights = static_cast<const T*>(views.weights.data),
          .ridge = glm.ridge,
          .batch_size = batch_size,
          .variance_reduction =
              glm.variance_reduction && batch_size > 0 && options.sampler == Sampler::kLangevin,
          .ridges = static_cast<const T*>(views.ridge.data),
          .prior_mean = static_cast<const T*>(views.prior_mean.data),
          .offset = static_cast<const T*>(views.offset.data)};
}

}  // namespace lmcts
