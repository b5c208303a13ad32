// lmcts_native._sparse: the sparse posterior, for lmcts.SparseLMCTS, which checks the settings,
// rewards and weights, and lets one thread in at a time.
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <algorithm>

#include "bindings/interrupts.hpp"
#include "bindings/online.hpp"
#include "bindings/record.hpp"
#include "online/sparse/arm_model.hpp"

namespace lmcts::online::sparse {
namespace {

// A long call is polled after about this many entries, each of which costs as much as this many
// multiplications.
constexpr Index kPieceEntries = 1 << 16;
constexpr double kWorkPerEntry = 1000;

template <class T>
std::span<const T> span_of(const Array<T>& array) {
  return {array.data(), static_cast<std::size_t>(array.size())};
}

template <class Int>
Matrix read_as(const char* name, Index dim, const py::array& indptr, const py::array& indices,
               const py::array& data) {
  return Matrix(name, dim, span_of(own_array<Int>(indptr)), span_of(own_array<Int>(indices)),
                span_of(own_array<double>(data)));
}

Matrix read(const char* name, Index dim, const py::array& indptr, const py::array& indices,
            const py::array& data) {
  if (std::string_view("biuf").find(data.dtype().kind()) == std::string_view::npos) {
    throw py::type_error(std::string(name) + " has dtype " + std::string(py::str(data.dtype())) +
                         "; expected real numbers");
  }
  return Array<std::int32_t>::check_(indptr) && Array<std::int32_t>::check_(indices)
             ? read_as<std::int32_t>(name, dim, indptr, indices, data)
             : read_as<Index>(name, dim, indptr, indices, data);
}

// Calls work(first, last) on pieces of `count` items, the last piece a whole one.
template <class Work>
void in_pieces(Index count, Index piece, const Poll& poll, Work work) {
  for (Index first = 0, last = (count - 1) % piece + 1; first < count;
       first = last, last += piece) {
    poll();
    work(first, last);
  }
}

void learn(ArmModel& model, const Matrix& rows, const Array<double>& rewards,
           const Array<double>& weights) {
  const Index count = rows.size();
  if (rewards.size() != count || weights.size() != count) {
    refuse("rewards and weights do not match the rows", "one of each for each row");
  }
  if (count == 0) return;
  const Index entries = std::max<Index>(16, rows.entries() / count);
  const double work = kWorkPerEntry * entries * count;
  const Index piece = work < kLongWork ? count : ceil_div(kPieceEntries, entries);
  const double *earned = rewards.data(), *counted = weights.data();
  all_or_none(model, work, [&](ArmModel& pupil, const Poll& poll) {
    in_pieces(count, piece, poll,
              [&](Index first, Index last) { pupil.learn(rows, first, last, earned, counted); });
  });
}

Array<double> scores(ArmModel& model, const Matrix& arms, Index draws) {
  Array<double> result({draws, arms.size()});
  double* const out = result.mutable_data();
  const Index entries = std::max<Index>(256, arms.entries());
  interruptible(kWorkPerEntry / 4 * entries * draws, [&](const Poll& poll) {
    in_pieces(draws, ceil_div(4 * kPieceEntries, entries), poll, [&](Index first, Index last) {
      model.offer(arms);
      for (Index draw = first; draw < last; ++draw) model.draw(out + draw * arms.size());
    });
  });
  return result;
}

ArmModel create(const std::string& family, double temperature, std::optional<double> ridge,
                std::optional<double> noise_variance, bool intercept, std::uint32_t max_rows,
                std::uint64_t seed) {
  return {{family_named(family), temperature, ridge, noise_variance, intercept, max_rows}, seed};
}

}  // namespace

void bind(py::module_& module) {
  module.attr("MAX_DIM") = kMaxDim;
  module.attr("MAX_ROWS") = kMaxRows;

  py::class_<Matrix>(module, "Rows", py::module_local())
      .def(py::init(&read))
      .def("extend", &Matrix::extend)
      .def("__len__", &Matrix::size)
      .def_property_readonly("shape",
                             [](const Matrix& rows) { return std::pair(rows.size(), rows.dim()); });

  py::class_<ArmModel>(module, "Posterior", py::module_local())
      .def(py::init(&create), py::arg("family"), py::arg("temperature"), py::arg("ridge"),
           py::arg("noise_variance"), py::arg("intercept"), py::arg("max_rows"), py::arg("seed"))
      .def("learn", &learn)
      .def("learn_one",
           [](ArmModel& self, const Matrix& row, double reward) {
             const double weight = 1;
             self.learn(row, 0, std::min<Index>(row.size(), 1), &reward, &weight);
           })
      .def("choose",
           [](ArmModel& self, const Matrix& arms) {
             if (arms.size() == 0) refuse("arms has no rows", "at least one arm");
             self.offer(arms);
             return self.choose();
           })
      .def("scores", &scores)
      .def("means",
           [](ArmModel& self, const Matrix& arms) {
             Array<double> means(arms.size());
             self.offer(arms);
             self.predict(means.mutable_data());
             return means;
           })
      .def("reseed", &ArmModel::reseed)
      .def("save", &save<ArmModel>)
      .def("restored", &restored<ArmModel>)
      .def_property_readonly("observations", &ArmModel::observations)
      .def_property_readonly("intercept", &ArmModel::intercept)
      .def_property_readonly("stored_rows", &ArmModel::stored_rows)
      .def_property_readonly("noise_variance", &ArmModel::noise_variance);
}

}  // namespace lmcts::online::sparse

void lmcts::online::bind_sparse(py::module_& module) { sparse::bind(module); }
