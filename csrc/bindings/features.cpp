// lmcts_native._features: the schema and the Ranker's model, which share one reader of Python's
// values. Their Python sides let one thread in at a time.
#include <pybind11/stl.h>

#include "bindings/features_reading.hpp"
#include "bindings/online.hpp"
#include "bindings/record.hpp"
#include "online/features/schema.hpp"

namespace lmcts::online {
namespace {

// A schema with what it needs of Python: the function that simplifies a value, and an array to lend
// for one row, since making one costs as much as filling it.
struct Encoder {
  Schema schema;
  py::object simplify;
  std::optional<Array<double>> one_row = {};

  Array<double> zeros(Index rows, Index dim) {
    const bool reusable =
        rows == 1 && one_row && one_row->ref_count() == 1 && one_row->size() == dim;
    Array<double> result = reusable ? *one_row : Array<double>({rows, dim});
    if (rows == 1) one_row = result;
    std::fill_n(result.mutable_data(), rows * dim, 0.0);
    return result;
  }
};

Array<double> encode(Encoder& self, py::handle contexts) {
  PythonSource source(contexts, self.simplify, self.schema.declared());
  Array<double> rows = self.zeros(source.rows(), self.schema.dim());
  self.schema.encode(source, rows.mutable_data());
  return rows;
}

template <class Items, class Convert>
py::tuple tuple_of(const Items& items, Convert convert) {
  py::tuple all(items.size());
  for (std::size_t i = 0; i < items.size(); ++i) all[i] = convert(items[i]);
  return all;
}

// No Python code runs between the learner's change and the schema's, so Ctrl-C cannot part them.
// Where it comes just after the learner has changed, its `observations` show that.
py::object teach(Encoder& self, py::handle learner, Index most_features, py::handle contexts,
                 py::handle slots, py::handle rewards, py::handle weights) {
  Schema& schema = self.schema;
  PythonSource source(contexts, self.simplify, self.schema.declared());
  Schema::Lesson lesson = schema.prepare(source, Values<double>(weights).data(), most_features);
  if (lesson.rows == 0) return py::tuple();
  Array<double> rows = self.zeros(source.rows(), schema.dim(lesson));
  schema.encode(lesson, source, rows.mutable_data());
  const py::tuple merges = tuple_of(lesson.merges, [](const Merge& merge) {
    return py::make_tuple(merge.from, merge.into, merge.value);
  });
  const py::tuple mixed = tuple_of(lesson.mixed, to_name);
  try {
    static const py::handle learn = PyUnicode_InternFromString("learn");
    learner.attr(learn)(rows, slots, rewards, weights, merges);
  } catch (const py::error_already_set&) {
    if (learner.attr("observations").cast<Index>() > schema.observations()) {
      schema.commit(std::move(lesson));
    }
    throw;
  }
  schema.commit(std::move(lesson));
  return mixed;
}

// Each column's categories, or None if it holds numbers.
py::dict columns(const Encoder& self) {
  py::dict found;
  for (const Column& column : self.schema.columns()) {
    py::list texts;
    for (const Categories::Place& place : column.categories.places())
      texts.append(to_name(place.text));
    found[to_name(column.name)] = column.numbers.empty() ? py::object(texts) : py::none();
  }
  return found;
}

// Each feature's column, and whether the feature tells a category.
py::list features(const Encoder& self) {
  py::list found(self.schema.dim());
  for (Index feature = 0; feature < self.schema.dim(); ++feature) found[feature] = py::none();
  for (const Column& column : self.schema.columns()) {
    const auto name = [&](Index feature, bool category) {
      if (feature != kNoFeature) found[feature] = py::make_tuple(to_name(column.name), category);
    };
    const bool categories = !self.schema.declared().is_text(column.name);
    for (const Categories::Place& place : column.categories.places())
      name(place.feature, categories);
    name(column.categories.spare, categories);
    column.numbers.each_feature([&](Index feature) { name(feature, false); });
  }
  return found;
}

// The Python function that makes an exception of a Fault.
py::handle& wording() {
  static py::handle function;
  return function;
}

Encoder create(const py::list& categorical, const py::list& text, Index max_categories, bool robust,
               py::object simplify) {
  return {Schema(declared(categorical, text), max_categories, robust), std::move(simplify)};
}

}  // namespace

void bind_features(py::module_& module) {
  py::register_local_exception_translator([](std::exception_ptr error) {
    try {
      if (error) std::rethrow_exception(error);
    } catch (const Fault& fault) {
      const py::object worded =
          wording()(fault.kind, to_name(fault.column), fault.found, fault.limit, fault.whose);
      py::set_error(py::type::handle_of(worded), worded);
    }
  });
  module.def("word_faults_by", [](py::object function) { wording() = function.release(); });
  py::class_<Code>(module, "Code", py::module_local()).def(py::init<py::object>());
  py::class_<Clock>(module, "Clock", py::module_local()).def(py::init<int, int>());
  py::class_<Frame>(module, "Frame", py::module_local())
      .def(py::init<Index, py::dict>())
      .def("__len__", [](const Frame& frame) { return frame.rows; });
  py::class_<Encoder>(module, "Schema", py::module_local())
      .def(py::init(&create))
      .def_property_readonly("dim", [](Encoder& self) { return self.schema.dim(); })
      .def_property_readonly("observations",
                             [](Encoder& self) { return self.schema.observations(); })
      .def_property_readonly("array_width", [](Encoder& self) { return self.schema.array_width(); })
      .def("columns", &columns)
      .def("features", &features)
      .def("encode", &encode)
      .def("teach", &teach)
      .def("save", [](Encoder& self) { return save(self.schema); })
      .def("restore",
           [](Encoder& self, const py::dict& fields) { self.schema = restored(Schema(), fields); });
}

}  // namespace lmcts::online
