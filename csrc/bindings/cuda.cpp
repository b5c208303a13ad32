// The GPU samplers. lmcts_native/_gpu.py chooses the card and speaks to the arrays' libraries.
#include <chrono>
#include <span>

#include "bindings/cuda_arrays.hpp"
#include "bindings/divergence.hpp"
#include "bindings/gil.hpp"
#include "cuda/samplers.hpp"

namespace lmcts::gpu {
namespace {

// Where a call runs, and whether its results come back to the host.
struct Place {
  int device;
  bool for_host;
};

// Looking for a signal takes the GIL, which another thread may keep for milliseconds.
Poll signal_poll() {
  using Clock = std::chrono::steady_clock;
  return [last = Clock::now()]() mutable {
    if (Clock::now() - last < std::chrono::milliseconds(50)) return;
    check_signals();
    last = Clock::now();
  };
}

// What is the same for both samplers: the inputs go to the device, and the chains' state and `arm`
// come out.
template <class T>
class Exchange {
 public:
  Exchange(std::span<Input> inputs, const Shape& shape, const View& matrix, const View& arms,
           Place place, Sampler sampler, py::handle memo)
      : inputs_(inputs),
        place_(place),
        theta_(shape, matrix.shape.from_end(1), place.for_host),
        memos_(sampler, memo) {
    for (Input& input : inputs) input.make_dense<T>();
    one_chain_ = shape.axes == 0;
    if (arms) arm_.emplace(shape, 0, place.for_host || one_chain_);
    if (sampler != Sampler::kLangevin)
      momentum_.emplace(shape, matrix.shape.from_end(1), place.for_host);
  }

  // Calls sample(device, bind()), once the views are of device memory.
  template <class Bind, class Sample>
  auto run(Bind bind, Sample sample) {
    return without_gil([&] {
      Device device(place_.device);
      for (Input& input : inputs_) input.place<T>(device);
      auto request = bind();
      memos_.lend_to(request.chains);
      request.chains.theta = theta_.open(device);
      if (momentum_) request.chains.momentum = momentum_->open(device);
      if (arm_) request.chains.arm = arm_->open(device);
      const auto schedule = sample(device, request);
      theta_.close(device);
      if (momentum_) momentum_->close(device);
      if (arm_) arm_->close(device);
      return schedule;
    });
  }

  // The fields of a Draw.
  py::tuple fields(Index steps, const py::object& step_size) const {
    py::object arm = arm_ ? arm_->value() : py::none();
    if (arm_ && one_chain_) arm = arm.attr("item")();
    if (!momentum_) return py::make_tuple(theta_.value(), arm, steps, step_size);
    return py::make_tuple(theta_.value(), arm, steps, step_size, py::none(), momentum_->value(),
                          memos_.left());
  }

 private:
  std::span<Input> inputs_;
  Place place_;
  bool one_chain_;
  Output<T> theta_;
  Memos memos_;
  std::optional<Output<T>> momentum_;
  std::optional<Output<std::int64_t>> arm_;
};

py::tuple linear(Place place, py::handle V, py::handle b, py::handle arms, py::handle start,
                 py::handle momentum, const RunArguments& given) {
  LinearViews views;
  Input inputs[] = {{"V", V, 2, views.V},
                    {"b", b, 1, views.b},
                    {"arms", arms, 2, views.arms},
                    {"start", start, 1, views.start},
                    {"start", momentum, 1, views.momentum}};
  const Options options = read_options(given, false, views.V.leading_shape());
  const Shape shape = linear_shape(views, options);

  const auto in_type = [&]<class T>(T) {
    Exchange<T> exchange(inputs, shape, views.V, views.arms, place, options.sampler, given.memo);
    std::vector<double> step_sizes;
    const Index steps = exchange.run([&] { return linear_request<T>(views, shape, options); },
                                     [&](Device& device, LinearRequest<T>& request) {
                                       step_sizes = distinct_step_sizes(views.V, options);
                                       request.step_sizes = step_sizes.data();
                                       return sample(device, request, signal_poll());
                                     });
    return exchange.fields(steps, reported(views.V, step_sizes, steps, options));
  };
  return inputs[0].is_float32() ? in_type(float{}) : in_type(double{});
}

py::tuple glm(Place place, py::handle X, py::handle rewards, py::handle weights, py::handle offset,
              py::handle ridges, py::handle prior_mean, py::handle arms, py::handle start,
              py::handle momentum, const GlmOptions& model, const RunArguments& given) {
  const Options options = read_options(given, true);
  GlmViews views;
  Input inputs[] = {{"X", X, 2, views.X},
                    {"rewards", rewards, 1, views.rewards},
                    {"weights", weights, 1, views.weights},
                    {"offset", offset, 1, views.offset},
                    {"ridge", ridges, 1, views.ridge},
                    {"prior_mean", prior_mean, 1, views.prior_mean},
                    {"arms", arms, 2, views.arms},
                    {"start", start, 1, views.start},
                    {"start", momentum, 1, views.momentum}};
  const Shape shape = glm_shape(views, options);
  const auto in_type = [&]<class T>(T) {
    Exchange<T> exchange(inputs, shape, views.X, views.arms, place, options.sampler, given.memo);
    const Schedule schedule =
        exchange.run([&] { return glm_request<T>(views, shape, options, model); },
                     [](Device& device, GlmRequest<T>& request) {
                       return sample_glm(device, request, signal_poll());
                     });
    return exchange.fields(schedule.steps,
                           py::float_(reported(schedule.step_size, schedule.steps, options)));
  };
  return inputs[0].is_float32() ? in_type(float{}) : in_type(double{});
}

}  // namespace
}  // namespace lmcts::gpu

PYBIND11_MODULE(LMCTS_MODULE, module) {
  using namespace lmcts;
  using namespace lmcts::gpu;
  using py::handle;
  translate_divergence();
  py::register_local_exception_translator([](std::exception_ptr error) {
    try {
      if (error) std::rethrow_exception(error);
    } catch (const OutOfMemory& full) {
      py::set_error(PyExc_MemoryError, full.what());
    }
  });

  py::class_<dlpack::Array>(module, "Array", py::module_local())
      .def_readonly("device", &dlpack::Array::device)
      .def("capsule", [](const dlpack::Array& array, bool versioned) {
        return versioned ? dlpack::offer<DLManagedTensorVersioned>(array)
                         : dlpack::offer<DLManagedTensor>(array);
      });

  module.def("device_count", [] { return without_gil(device_count); });
  module.def("current_device", [] { return without_gil(current_device); });
  module.def("sample", [](int device, bool for_host, handle V, handle b, handle arms, handle start,
                          handle momentum, handle sampler, handle memo, handle chains, handle steps,
                          handle step_size, handle temperature, std::uint64_t seed) {
    return linear({device, for_host}, V, b, arms, start, momentum,
                  {sampler, memo, chains, steps, step_size, temperature, seed});
  });
  module.def(
      "sample_glm", [](int device, bool for_host, handle X, handle rewards, handle weights,
                       handle offset, handle ridges, handle prior_mean, handle arms, handle start,
                       handle momentum, handle family, handle ridge, handle batch_size,
                       handle variance_reduction, handle sampler, handle memo, handle chains,
                       handle steps, handle step_size, handle temperature, std::uint64_t seed) {
        return glm({device, for_host}, X, rewards, weights, offset, ridges, prior_mean, arms, start,
                   momentum, read_glm_options(family, ridge, batch_size, variance_reduction),
                   {sampler, memo, chains, steps, step_size, temperature, seed});
      });
}
