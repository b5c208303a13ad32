// The samplers' arguments that are not arrays, checked alike for the CPU and the GPU.
#pragma once

#include <pybind11/numpy.h>

#include <string>

#include "common/checksum.hpp"
#include "common/shapes.hpp"

namespace lmcts {

namespace py = pybind11;

inline std::string found(const char* name, py::handle value) {
  constexpr std::size_t kLongest = 60;
  const std::string text = py::repr(value);
  if (text.size() <= kLongest) return name + (" is " + text);
  return name + (" is of type " + std::string(Py_TYPE(value.ptr())->tp_name));
}

[[noreturn]] inline void refuse_type(const char* name, py::handle value, const char* expected) {
  PyErr_Clear();
  throw py::type_error(found(name, value) + "; expected " + expected);
}

inline Index read_count(const char* name, py::handle value, Index highest) {
  const auto integer = py::reinterpret_steal<py::object>(PyNumber_Index(value.ptr()));
  if (!integer || PyBool_Check(value.ptr())) refuse_type(name, value, "an integer");
  int overflow = 0;
  const Index count = PyLong_AsLongLongAndOverflow(integer.ptr(), &overflow);
  if (overflow || count < 1 || count > highest) {
    refuse(found(name, value), "an integer from 1 to " + std::to_string(highest));
  }
  return count;
}

inline double read_number(const char* name, py::handle value, bool may_be_zero = false) {
  const double number = PyFloat_AsDouble(value.ptr());
  if ((number == -1 && PyErr_Occurred()) || PyBool_Check(value.ptr())) {
    refuse_type(name, value, "a number");
  }
  if (!std::isfinite(number) || number < 0 || (number == 0 && !may_be_zero)) {
    refuse(found(name, value),
           may_be_zero ? "a finite number, 0 or more" : "a finite number above 0");
  }
  return number;
}

inline py::object arrays_module() { return py::module_::import("lmcts_native._arrays"); }

inline Sampler read_sampler(py::handle value, bool for_glm) {
  const char* const expected = for_glm ? "'auto', 'langevin', 'underdamped' or 'mala'"
                                       : "'auto', 'langevin' or 'underdamped'";
  if (!py::isinstance<py::str>(value)) refuse_type("sampler", value, expected);
  const auto is = [&](const char* name) {
    return PyUnicode_CompareWithASCIIString(value.ptr(), name) == 0;
  };
  if (is("auto")) return Sampler::kAuto;
  if (is("langevin")) return Sampler::kLangevin;
  if (is("underdamped")) return Sampler::kUnderdamped;
  if (!(for_glm && is("mala"))) refuse(found("sampler", value), expected);
  return Sampler::kMala;
}

// The arguments that `sample` and `sample_glm` share, beyond their arrays. `memo` is None unless
// the start is a Draw. `sample_cholesky` has a null `sampler`.
struct RunArguments {
  py::handle sampler, memo, chains, steps, step_size, temperature;
  std::uint64_t seed;
};

// `matrices` is the shape of V's leading axes, for each of which a step size may be given.
inline Options read_options(const RunArguments& run, bool for_glm, const Shape& matrices = {}) {
  Options options;
  if (run.sampler) options.sampler = read_sampler(run.sampler, for_glm);
  options.continues = !run.memo.is_none();
  if (!run.chains.is_none()) options.chains = read_count("chains", run.chains, kMaxElements);
  if (!run.steps.is_none()) options.steps = read_count("steps", run.steps, kMaxSteps);
  options.temperature = read_number("temperature", run.temperature, true);
  options.seed = run.seed;
  if (run.step_size.is_none()) return options;

  if (matrices.axes > 0 && !PyFloat_Check(run.step_size.ptr()) &&
      !arrays_module().attr("is_scalar")(run.step_size).cast<bool>()) {
    py::list shape;
    for (int axis = 0; axis < matrices.axes; ++axis) shape.append(matrices.extent[axis]);
    for (const py::handle each : arrays_module().attr("step_sizes")(run.step_size, shape)) {
      options.step_sizes.push_back(read_number("step_size", each));
    }
  } else {
    options.step_size = read_number("step_size", run.step_size);
  }
  if (options.sampler != Sampler::kAuto) return options;
  const auto given_back = [&](double each) {
    return has_checksum(each, options.steps.value_or(0));
  };
  if (options.steps && (options.step_size ? given_back(*options.step_size)
                                          : std::ranges::all_of(options.step_sizes, given_back))) {
    options.step_size.reset();
    options.step_sizes.clear();
  } else {
    options.sampler = Sampler::kLangevin;
  }
  return options;
}

// The step size as a Draw reports it.
inline double reported(double step_size, Index steps, const Options& options) {
  return options.sampler == Sampler::kAuto ? with_checksum(step_size, steps) : step_size;
}

// One for each V as the caller gave it, also where its axes were broadcast. They stay in host
// memory, since JAX would narrow them to float32.
inline py::object reported(const View& V, const std::vector<double>& distinct, Index steps,
                           const Options& options) {
  if (options.step_size || V.leading_axes() == 0)
    return py::float_(reported(distinct[0], steps, options));
  const Shape shape = V.leading_shape();
  const Batched<double> items = detail::batched<double>(V, shape);
  py::array_t<double> all(std::vector<py::ssize_t>(shape.extent, shape.extent + shape.axes));
  double* const out = all.mutable_data();
  for (Index i = 0; i < shape.size(); ++i)
    out[i] = reported(distinct[items.item_of(i)], steps, options);
  return all;
}

// The memos that a call takes and leaves. Algorithm 1 has none.
class Memos {
 public:
  Memos(Sampler sampler, py::handle given) : wanted_(sampler != Sampler::kLangevin) {
    if (wanted_ && !given.is_none())
      kept_ = Memo::from_bytes(std::string_view(given.cast<py::bytes>()));
  }

  template <class T>
  void lend_to(Chains<T>& chains) {
    if (!wanted_) return;
    chains.kept = &kept_;
    chains.memo = &left_;
  }

  py::bytes left() const {
    py::bytes bytes(nullptr, left_.byte_count());
    left_.to_bytes(PyBytes_AS_STRING(bytes.ptr()));
    return bytes;
  }

 private:
  bool wanted_;
  Memo kept_, left_;
};

inline GlmOptions read_glm_options(py::handle family, py::handle ridge, py::handle batch_size,
                                   py::handle variance_reduction) {
  GlmOptions options;
  if (!py::isinstance<py::str>(family)) refuse_type("family", family, "the name of a family");
  options.family = family_named(family.cast<std::string>());
  options.ridge = read_number("ridge", ridge);
  if (!batch_size.is_none())
    options.batch_size = read_count("batch_size", batch_size, kMaxElements);
  py::detail::make_caster<bool> flag;
  if (!flag.load(variance_reduction, false)) {
    refuse_type("variance_reduction", variance_reduction, "True or False");
  }
  options.variance_reduction = flag;
  if (options.variance_reduction && !options.batch_size) {
    refuse("variance_reduction is True but batch_size is None", "a batch_size to go with it");
  }
  return options;
}

}  // namespace lmcts
