// lmcts_native._sparse: the sparse posterior, for lmcts.SparseLMCTS, which checks the settings,
// rewards and weights, and lets one thread in at a time.
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <algorithm>

#include "bindings/interrupts.hpp"
#include "bindings/online.hpp"
#include "bindings/record.hpp"
#include "online/sparse/posterior.hpp"

namespace py = pybind11;

namespace lmcts::sparse {
namespace {

using online::Array;
using online::Poll;

// A long call is polled after about this many entries, each of which costs as much as this many
// multiplications.
constexpr Index kPieceEntries = 1 << 16;
constexpr double kWorkPerEntry = 1000;

template <class T>
std::span<const T> span_of(const Array<T>& array) {
  return {array.data(), static_cast<std::size_t>(array.size())};
}

// `array` itself if it already has the type, since asking NumPy costs more than a small read.
template <class T>
Array<T> as(const py::array& array) {
  return Array<T>::check_(array) ? py::reinterpret_borrow<Array<T>>(array) : Array<T>(array);
}

template <class Int>
Rows read_as(const char* name, Index dim, const py::array& indptr, const py::array& indices,
             const py::array& data) {
  return Rows(name, dim, span_of(as<Int>(indptr)), span_of(as<Int>(indices)),
              span_of(as<double>(data)));
}

Rows read(const char* name, Index dim, const py::array& indptr, const py::array& indices,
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

void learn(Posterior& posterior, const Rows& rows, const Array<double>& rewards,
           const Array<double>& weights) {
  const Index count = rows.size();
  if (rewards.size() != count || weights.size() != count) {
    refuse("rewards and weights do not match the rows", "one of each for each row");
  }
  if (count == 0) return;
  const Index entries = std::max<Index>(16, rows.entries() / count);
  const double work = kWorkPerEntry * entries * count;
  const Index piece = work < online::kLongWork ? count : ceil_div(kPieceEntries, entries);
  const double *earned = rewards.data(), *counted = weights.data();
  online::all_or_none(posterior, work, [&](Posterior& pupil, const Poll& poll) {
    in_pieces(count, piece, poll,
              [&](Index first, Index last) { pupil.learn(rows, first, last, earned, counted); });
  });
}

Array<double> scores(Posterior& posterior, const Rows& arms, Index draws) {
  Array<double> result({draws, arms.size()});
  double* const out = result.mutable_data();
  const Index entries = std::max<Index>(256, arms.entries());
  online::interruptible(kWorkPerEntry / 4 * entries * draws, [&](const Poll& poll) {
    in_pieces(draws, ceil_div(4 * kPieceEntries, entries), poll, [&](Index first, Index last) {
      posterior.offer(arms);
      for (Index draw = first; draw < last; ++draw) posterior.draw(out + draw * arms.size());
    });
  });
  return result;
}

Posterior create(const std::string& family, double temperature, std::optional<double> ridge,
                 std::optional<double> noise_variance, bool intercept, std::uint32_t max_rows,
                 std::uint64_t seed) {
  return {{family_named(family), temperature, ridge, noise_variance, intercept, max_rows}, seed};
}

}  // namespace

void bind(py::module_& module) {
  module.attr("MAX_DIM") = kMaxDim;
  module.attr("MAX_ROWS") = kMaxRows;

  py::class_<Rows>(module, "Rows", py::module_local())
      .def(py::init(&read))
      .def("extend", &Rows::extend)
      .def("__len__", &Rows::size)
      .def_property_readonly("shape",
                             [](const Rows& rows) { return std::pair(rows.size(), rows.dim()); });

  py::class_<Posterior>(module, "Posterior", py::module_local())
      .def(py::init(&create), py::arg("family"), py::arg("temperature"), py::arg("ridge"),
           py::arg("noise_variance"), py::arg("intercept"), py::arg("max_rows"), py::arg("seed"))
      .def("learn", &learn)
      .def("learn_one",
           [](Posterior& self, const Rows& row, double reward) {
             const double weight = 1;
             self.learn(row, 0, std::min<Index>(row.size(), 1), &reward, &weight);
           })
      .def("choose",
           [](Posterior& self, const Rows& arms) {
             if (arms.size() == 0) refuse("arms has no rows", "at least one arm");
             self.offer(arms);
             return self.choose();
           })
      .def("scores", &scores)
      .def("means",
           [](Posterior& self, const Rows& arms) {
             Array<double> means(arms.size());
             self.offer(arms);
             self.predict(means.mutable_data());
             return means;
           })
      .def("reseed", &Posterior::reseed)
      .def("save", &online::save<Posterior>)
      .def("restored", &online::restored<Posterior>)
      .def_property_readonly("observations", &Posterior::observations)
      .def_property_readonly("stored_rows", &Posterior::stored_rows)
      .def_property_readonly("noise_variance", &Posterior::noise_variance);
}

}  // namespace lmcts::sparse

void lmcts::online::bind_sparse(py::module_& module) { sparse::bind(module); }
