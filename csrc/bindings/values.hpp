// Quick readers of the numbers that Python passes.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include <optional>
#include <string_view>

#include "online/features/cells.hpp"

namespace lmcts::online {

namespace py = pybind11;

template <class T>
using Array = py::array_t<T, py::array::c_style | py::array::forcecast>;

inline bool within_limits(const double* values, Index count) {
  // Magnitudes order as their bits do, with infinity and NaN last.
  const auto limit = same_bits<std::int64_t>(kHighestMagnitude);
  std::int64_t over = 0;
  for (Index i = 0; i < count; ++i)
    over |= limit - (same_bits<std::int64_t>(values[i]) & INT64_MAX);
  return over >= 0;
}

// A numeric array within limits, of `axes` axes, the last of them `dim` long. For anything else
// the Python side converts the value or says what is wrong.
inline std::optional<Array<double>> plain_array(py::handle value, int axes, Index dim) {
  if (!py::isinstance<py::array>(value)) return {};
  const auto given = py::reinterpret_borrow<py::array>(value);
  if (given.ndim() != axes || given.shape(axes - 1) != dim) return {};
  const bool ready = Array<double>::check_(given);
  if (!ready && std::string_view("fiub").find(given.dtype().kind()) == std::string_view::npos) {
    return {};
  }
  auto array = ready ? py::reinterpret_borrow<Array<double>>(given) : Array<double>(given);
  if (!within_limits(array.data(), array.size())) return {};
  return array;
}

// An array that our own Python made, and so has the right type and layout as a rule. Asking NumPy
// to convert it would cost as much as a small draw.
template <class T>
Array<T> own_array(py::handle value) {
  return Array<T>::check_(value) ? py::reinterpret_borrow<Array<T>>(value)
                                 : Array<T>(py::reinterpret_borrow<py::object>(value));
}

// One number, or an array of them, that Python has checked.
template <class T>
class Values {
 public:
  explicit Values(py::handle value) {
    if (value.is_none()) return;
    if (PyFloat_Check(value.ptr()) || PyLong_Check(value.ptr())) {
      one_ = value.cast<T>();
    } else {
      array_ = own_array<T>(value);
    }
  }

  // Null for None.
  const T* data() const { return array_ ? array_->data() : one_ ? &*one_ : nullptr; }

 private:
  std::optional<Array<T>> array_;
  std::optional<T> one_;
};

}  // namespace lmcts::online
