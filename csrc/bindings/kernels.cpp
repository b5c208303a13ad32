// The CPU samplers, for NumPy arrays. lmcts_native's front settles the seed and the device.
#include "cpu/kernels.hpp"
#include "bindings/divergence.hpp"

#include <pybind11/numpy.h>

#include <vector>

#include "bindings/arguments.hpp"
#include "bindings/gil.hpp"
#include "bindings/perceptron.hpp"
#include "cpu/threads.hpp"

namespace lmcts {
namespace {

// An array argument, kept alive together with any copy of it.
class Argument {
 public:
  enum Need { kRequired, kOptional };

  Argument(const char* name, py::handle value, int item_axes, Need need, View& view) : view_(view) {
    if (need == kOptional && value.is_none()) return;
    const bool usable = py::isinstance<py::array>(value) &&
                        py::reinterpret_borrow<py::array>(value).dtype().kind() == 'f';
    hold(name, item_axes,
         usable ? py::reinterpret_borrow<py::object>(value)
                : arrays_module().attr("numbers")(name, value));
  }

  bool is_float32() const { return array().dtype().kind() == 'f' && array().itemsize() == 4; }

  // Copies it unless the kernels can read it as it is.
  template <class T>
  void make_dense() {
    if (!view_) return;
    const bool aligned = array().flags() & py::detail::npy_api::NPY_ARRAY_ALIGNED_;
    if (py::isinstance<py::array_t<T>>(object_) && aligned && view_.dense()) return;
    hold(view_.name, view_.item_axes,
         arrays_module().attr("dense")(object_, py::dtype::of<T>(), view_.item_axes));
  }

 private:
  py::array array() const { return py::reinterpret_borrow<py::array>(object_); }

  void hold(const char* name, int item_axes, py::object object) {
    object_ = std::move(object);
    const py::array held = array();
    view_ = View(name, item_axes, held.data(), held.ndim(), held.shape(), held.strides(),
                 held.itemsize());
  }

  View& view_;
  py::object object_;
};

template <class T>
py::array_t<T> new_array(const Shape& shape, Index last = 0) {
  std::vector<py::ssize_t> extents(shape.axes + (last > 0), last);
  std::copy_n(shape.extent, shape.axes, extents.begin());
  return py::array_t<T>(std::move(extents));
}

// The arrays that a call fills.
template <class T>
class Results {
 public:
  Results(const Shape& shape, py::handle memo, Chains<T>& chains)
      : theta_(new_array<T>(shape, chains.dim)), memos_(chains.sampler, memo), chains_(chains) {
    memos_.lend_to(chains);
    chains.theta = theta_.mutable_data();
    if (chains.underdamped()) {
      auto momentum = new_array<T>(shape, chains.dim);
      chains.momentum = momentum.mutable_data();
      momentum_ = std::move(momentum);
    }
    chains.arm = &only_arm_;
    if (!chains.arms.data || shape.axes == 0) return;
    auto arms = new_array<std::int64_t>(shape);
    chains.arm = arms.mutable_data();
    arms_ = std::move(arms);
  }

  // The fields of a Draw.
  py::tuple with(Index steps, const py::object& step_size,
                 std::optional<double> acceptance = {}) const {
    py::object arm = arms_ ? arms_ : py::none();
    if (!arms_ && chains_.arms.data) arm = py::int_(only_arm_);
    if (!chains_.memo) return py::make_tuple(theta_, arm, steps, step_size);
    const py::object accepted = acceptance ? py::object(py::float_(*acceptance)) : py::none();
    return py::make_tuple(theta_, arm, steps, step_size, accepted, momentum_, memos_.left());
  }

 private:
  py::array_t<T> theta_;
  Memos memos_;
  const Chains<T>& chains_;
  py::object arms_, momentum_ = py::none();
  std::int64_t only_arm_ = 0;
};

py::tuple linear(bool exact, py::handle V, py::handle b, py::handle arms, py::handle start,
                 py::handle momentum, const RunArguments& given) {
  LinearViews views;
  Argument arguments[] = {{"V", V, 2, Argument::kRequired, views.V},
                          {"b", b, 1, Argument::kRequired, views.b},
                          {"arms", arms, 2, Argument::kOptional, views.arms},
                          {"start", start, 1, Argument::kOptional, views.start},
                          {"start", momentum, 1, Argument::kOptional, views.momentum}};
  const Options options = read_options(given, false, views.V.leading_shape());
  const Shape shape = linear_shape(views, options);
  const auto run = [&]<class T>(T) {
    for (Argument& argument : arguments) argument.make_dense<T>();
    LinearRequest<T> request = linear_request<T>(views, shape, options);
    Results<T> results(shape, given.memo, request.chains);
    if (exact) {
      without_gil([&] { sample_cholesky(request); });
      return results.with(0, py::float_(0.0));
    }
    std::vector<double> step_sizes = distinct_step_sizes(views.V, options);
    request.step_sizes = step_sizes.data();
    const Index steps = without_gil([&] { return sample(request); });
    return results.with(steps, reported(views.V, step_sizes, steps, options));
  };
  return arguments[0].is_float32() ? run(float{}) : run(double{});
}

py::tuple glm(py::handle X, py::handle rewards, py::handle weights, py::handle offset,
              py::handle ridges, py::handle prior_mean, py::handle arms, py::handle start,
              py::handle momentum, const GlmOptions& model, const RunArguments& given) {
  const Options options = read_options(given, true);
  GlmViews views;
  Argument arguments[] = {{"X", X, 2, Argument::kRequired, views.X},
                          {"rewards", rewards, 1, Argument::kRequired, views.rewards},
                          {"weights", weights, 1, Argument::kOptional, views.weights},
                          {"offset", offset, 1, Argument::kOptional, views.offset},
                          {"ridge", ridges, 1, Argument::kOptional, views.ridge},
                          {"prior_mean", prior_mean, 1, Argument::kOptional, views.prior_mean},
                          {"arms", arms, 2, Argument::kOptional, views.arms},
                          {"start", start, 1, Argument::kOptional, views.start},
                          {"start", momentum, 1, Argument::kOptional, views.momentum}};
  const Shape shape = glm_shape(views, options);
  if (options.sampler == Sampler::kMala) check_mala_shape(views.X, model);
  const auto run = [&]<class T>(T) {
    for (Argument& argument : arguments) argument.make_dense<T>();
    GlmRequest<T> request = glm_request<T>(views, shape, options, model);
    Results<T> results(shape, given.memo, request.chains);
    const auto [schedule, acceptance] = without_gil([&] { return sample_glm(request); });
    const py::float_ step_size(reported(schedule.step_size, schedule.steps, options));
    return results.with(schedule.steps, step_size, acceptance);
  };
  return arguments[0].is_float32() ? run(float{}) : run(double{});
}

py::array_t<double> noise(std::uint64_t seed, py::handle steps, py::handle chains, py::handle dim) {
  const Shape shape{
      3,
      {read_count("steps", steps, kMaxSteps), read_count("chains", chains, kMaxElements),
       read_count("dim", dim, kMaxElements)}};
  const Index* const extent = shape.extent;
  check_size("the noise", double(extent[0]) * extent[1] * extent[2]);
  auto result = new_array<double>(shape);
  double* const out = result.mutable_data();
  without_gil([&] { write_noise(seed, extent[0], extent[1], extent[2], out); });
  return result;
}

void define(py::module_& module) {
  using py::handle;
  translate_divergence();
  set_interrupt_check(check_signals);

  module.def("sample", [](handle V, handle b, handle arms, handle start, handle momentum,
                          handle sampler, handle memo, handle chains, handle steps,
                          handle step_size, handle temperature, std::uint64_t seed) {
    return linear(false, V, b, arms, start, momentum,
                  {sampler, memo, chains, steps, step_size, temperature, seed});
  });
  module.def("sample_cholesky", [](handle V, handle b, handle arms, handle chains,
                                   handle temperature, std::uint64_t seed) {
    const py::none none;
    return linear(true, V, b, arms, none, none,
                  {handle(), none, chains, none, none, temperature, seed});
  });
  module.def(
      "sample_glm",
      [](handle X, handle rewards, handle weights, handle offset, handle ridges, handle prior_mean,
         handle arms, handle start, handle momentum, handle family, handle ridge, handle batch_size,
         handle variance_reduction, handle sampler, handle memo, handle chains, handle steps,
         handle step_size, handle temperature, std::uint64_t seed) {
        return glm(X, rewards, weights, offset, ridges, prior_mean, arms, start, momentum,
                   read_glm_options(family, ridge, batch_size, variance_reduction),
                   {sampler, memo, chains, steps, step_size, temperature, seed});
      });
  module.def("noise", &noise);
  module.def("perceptron_steps", &perceptron::steps_for_python);
  module.def("thread_count", &thread_count);
  module.def("set_thread_count",
             [](handle n) { set_thread_count(read_count("n", n, kMaxThreads)); });
  module.attr("MAX_THREADS") = kMaxThreads;
  module.attr("VERSION") = LMCTS_VERSION;
}

}  // namespace
}  // namespace lmcts

// This file is compiled once for all instruction sets. Each module exports its own entry alone.
PYBIND11_MODULE(_kernels_baseline, module) { lmcts::define(module); }
PYBIND11_MODULE(_kernels_avx2, module) { lmcts::define(module); }
