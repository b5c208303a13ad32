// The filter that every agent's rewards pass.
#include <pybind11/stl.h>

#include "bindings/online.hpp"
#include "bindings/record.hpp"
#include "online/rewards/outliers.hpp"

namespace lmcts::online {
namespace {

// The filter after the batch, the rewards to learn, and the rows of the outliers.
py::tuple after_batch(OutlierFilter filter, const Array<double>& rewards, py::handle weights) {
  Array<double> learned(rewards.size(), rewards.data());
  const std::vector<Index> outliers = filter.add_batch(
      {learned.mutable_data(), std::size_t(learned.size())}, Values<double>(weights).data());
  return py::make_tuple(filter, learned, outliers);
}

}  // namespace

void bind_rewards(py::module_& module) {
  py::class_<OutlierFilter>(module, "OutlierFilter", py::module_local())
      .def(py::init<>())
      .def("accepts", &OutlierFilter::accepts)
      .def("add", &OutlierFilter::add)
      .def("after_batch", &after_batch)
      .def("save", &save<OutlierFilter>)
      .def("restored", &restored<OutlierFilter>);
}

}  // namespace lmcts::online
