#include <pybind11/stl.h>

#include "bindings/features_reading.hpp"
#include "bindings/interrupts.hpp"
#include "bindings/online.hpp"
#include "bindings/record.hpp"
#include "online/ranker/draws.hpp"
#include "online/ranker/effects.hpp"

namespace lmcts::online {
namespace {

using namespace ranker;

// In multiplications: what learning costs for each of a row's weights.
constexpr double kWorkPerCross = 200;

struct State {
  Model model;
  Stream stream;

  void archive(Archive& archive) {
    model.archive(archive);
    stream.archive(archive);
  }
};

// Python's contexts or items, read through their schema.
class Reader {
 public:
  Reader(py::handle values, py::handle simplify, HashedSchema& schema, const char* whose)
      : source_(values, simplify, schema.declared()), schema_(schema), whose_(whose) {}

  Index rows() const { return source_.rows(); }

  void read(Index row, Cells& cells, Side& side, HashedSchema::Changes* changes = nullptr) {
    try {
      cells.clear();
      source_.read(row, cells);
      schema_.read(cells, side, changes);
    } catch (Fault& fault) {
      fault.whose = whose_;
      throw;
    }
  }

 private:
  PythonSource source_;
  HashedSchema& schema_;
  const char* whose_;
};

class Ranker {
 public:
  Ranker(const std::string& family, double temperature, double discount, bool forgets_on_change,
         const py::list& categorical, const py::list& text, std::uint64_t seed, py::object simplify)
      : state_{Model({family_named(family), temperature, discount, forgets_on_change},
                     declared(categorical, text)),
               Stream(seed)},
        simplify_(std::move(simplify)) {}

  const Model& model() const { return state_.model; }
  void reseed(std::uint64_t seed) { state_.stream = Stream(seed); }
  py::dict saved() { return save(state_); }
  Ranker without_rows() const { return {{model().without_rows(), state_.stream}, simplify_}; }
  void restore(const py::dict& fields) {
    state_ = restored(State{Model(model().settings(), {}), Stream()}, fields);
  }

  // (draws, k) places.
  Array<Index> rank(py::handle context, py::handle items, Index k, Index draws) {
    const Lent space(*this);
    read(*space, context, items, true);
    Array<Index> places({draws, k});
    Index* out = places.mutable_data();
    interruptible(10.0 * draws * space->offer.use_count(), [&](const Poll& poll) {
      to_scores(model(), space->offer, model().settings().temperature, space->scores);
      for (Index draw = 0; draw < draws; ++draw, poll()) {
        space->policy.rank(space->scores, k, state_.stream, out + draw * k);
      }
    });
    return places;
  }

  // For each of k slots: the item, its chance, and all items' chances.
  py::list decide(py::handle context, py::handle items, Index k, Index draws, double floor) {
    const Lent space(*this);
    const Index count = read(*space, context, items, true);
    std::vector<Index> chosen(k);
    std::vector<double> chances(k * count);
    interruptible(1.0 * k * draws * (count + space->offer.use_count()), [&](const Poll& poll) {
      to_scores(model(), space->offer, model().settings().temperature, space->scores);
      space->policy.decide(space->scores, k, draws, floor, state_.stream, poll, chosen.data(),
                           chances.data());
    });
    py::list slots(k);
    for (Index slot = 0; slot < k; ++slot) {
      const double* row = &chances[slot * count];
      slots[slot] = py::make_tuple(chosen[slot], row[chosen[slot]], Array<double>(count, row));
    }
    return slots;
  }

  Array<double> means(py::handle context, py::handle items, std::optional<Index> position) {
    const Lent space(*this);
    Array<double> means(read(*space, context, items, true));
    const double common = space->offer.common(position.value_or(model().usual_position())).mean;
    std::ranges::transform(
        space->offer.items(), means.mutable_data(),
        [&](const Offer::Item& item) { return model().mean(common + item.mean); });
    return means;
  }

  // Of the linear predictors, at temperature 1: their means, their standard deviations, (draws,
  // items) draws, and for each item what each pair of groups adds.
  py::tuple explain(py::handle context, py::handle items, Index draws) {
    const Lent space(*this);
    std::vector<std::map<Pair, double>> effects;
    const Index count = read(*space, context, items, false,
                             [&](const Row& row) { effects.push_back(effects_in(model(), row)); });
    const Offer& offer = space->offer;
    const Offer::Effect common = offer.common(model().usual_position());
    std::vector<double> means, spreads;
    for (const Offer::Item& item : offer.items()) {
      means.push_back(common.mean + item.mean);
      spreads.push_back(
          std::sqrt(model().noise_variance() * (common.variance + offer.variance(item))));
    }
    Array<double> drawn({draws, count});
    double* out = drawn.mutable_data();
    interruptible(10.0 * draws * offer.use_count(), [&](const Poll& poll) {
      to_scores(model(), offer, 1, space->scores);
      space->scores.family = Family::kGaussian;  // For draws of the predictors themselves.
      Stream own;                                // So that explaining changes no later choice.
      space->policy.sample_means(space->scores, draws, own, poll, out);
    });
    return py::make_tuple(means, spreads, drawn, effects);
  }

  // What each pair of groups adds in each of the latest stored rows.
  std::vector<std::map<Pair, double>> recent_effects(Index most) const {
    std::vector<std::map<Pair, double>> effects;
    const auto& rows = model().rows();
    for (auto row = rows.end() - std::min<Index>(most, std::ssize(rows)); row != rows.end();
         ++row) {
      effects.push_back(effects_in(model(), *row));
    }
    return effects;
  }

  // One context or one item may serve for all rows. Returns the columns of each side that now hold
  // both numbers and text.
  py::tuple learn(py::handle contexts, py::handle items, Index count, py::handle rewards,
                  py::handle weights, py::handle positions) {
    Model& model = state_.model;
    const Lent space(*this);
    HashedSchema::Changes of_contexts = model.contexts.no_changes();
    HashedSchema::Changes of_items = model.items.no_changes();
    try {
      Reader context(contexts, simplify_, model.contexts, "context");
      Reader item(items, simplify_, model.items, "item");
      const Values<double> earned(rewards), counted(weights);
      const Values<Index> placed(positions);
      std::vector<Row> rows(count);
      double crosses = 0;
      for (Index i = 0; i < count; ++i) {
        Row& row = rows[i];
        row.reward = earned.data()[i];
        if (counted.data()) row.weight = counted.data()[i];
        if (placed.data()) row.position = placed.data()[i];
        Row& read = space->row;
        const bool counts = row.weight > 0;
        context.read(i % context.rows(), space->cells, read.context,
                     counts ? &of_contexts : nullptr);
        item.read(i % item.rows(), space->cells, read.item, counts ? &of_items : nullptr);
        crosses +=
            checked_crosses(model.contexts.sizes(read.context), model.items.sizes(read.item));
        row.context = read.context;
        row.item = read.item;
      }
      all_or_none(model, kWorkPerCross * crosses,
                  [&](Model& learner, const Poll& poll) { learner.learn(std::move(rows), poll); });
    } catch (...) {
      model.contexts.take_back(of_contexts);
      model.items.take_back(of_items);
      throw;
    }
    if (of_contexts.mixed.empty() && of_items.mixed.empty()) return py::tuple();
    return py::make_tuple(names(of_contexts.mixed), names(of_items.mixed));
  }

  // Each column's name, its groups, and whether it holds numbers.
  py::list columns(bool of_items) const {
    py::list found;
    for (const auto& column : (of_items ? model().items : model().contexts).columns()) {
      const bool combined = column.name == HashedSchema::kCombined;
      found.append(py::make_tuple(to_name(column.name), column.group, column.digest_group,
                                  column.length > 0, combined));
    }
    return found;
  }

 private:
  Ranker(State state, py::object simplify)
      : state_(std::move(state)), simplify_(std::move(simplify)) {}

  struct Space {
    Cells cells;
    Row row;
    Offer offer;
    Scores scores;
    Policy policy;
  };

  // Working space is lent for a call, since a signal's handler may make another within it.
  class Lent {
   public:
    explicit Lent(Ranker& owner)
        : home_(owner.space_), space_(home_ ? std::move(home_) : std::make_unique<Space>()) {}
    ~Lent() {
      if (space_->offer.use_count() < kLargestKept) home_ = std::move(space_);
    }
    Space& operator*() const { return *space_; }
    Space* operator->() const { return space_.get(); }

   private:
    static constexpr Index kLargestKept = 1 << 18;
    std::unique_ptr<Space>& home_;
    std::unique_ptr<Space> space_;
  };

  static py::list names(const std::vector<std::string>& columns) {
    py::list all;
    for (const std::string& name : columns) all.append(to_name(name));
    return all;
  }

  // Fills the offer, and returns the number of items.
  Index read(Space& space, py::handle context, py::handle items, bool exploring,
             const std::function<void(const Row&)>& visit = {}) {
    Model& model = state_.model;
    Row& row = space.row;
    Reader(context, simplify_, model.contexts, "context").read(0, space.cells, row.context);
    const auto sizes = model.contexts.sizes(row.context);
    model.contexts.score(row.context);
    space.offer.start(model, row.context, exploring);
    Reader reader(items, simplify_, model.items, "item");
    double unpolled = 0;
    for (Index i = 0; i < reader.rows(); ++i) {
      reader.read(i, space.cells, row.item);
      if ((unpolled += checked_crosses(sizes, model.items.sizes(row.item))) > kNoticeableWork) {
        unpolled = 0;
        if (PyErr_CheckSignals() != 0) throw py::error_already_set();
      }
      model.items.score(row.item);
      space.offer.add(row.item);
      if (visit) visit(row);
    }
    return reader.rows();
  }

  State state_;
  py::object simplify_;
  std::unique_ptr<Space> space_;
};

}  // namespace

void bind_ranker(py::module_& module) {
  py::class_<Ranker>(module, "Ranker", py::module_local())
      .def(py::init<const std::string&, double, double, bool, const py::list&, const py::list&,
                    std::uint64_t, py::object>())
      .def_property_readonly("observations",
                             [](Ranker& self) { return self.model().observations(); })
      .def_property_readonly("origin", [](Ranker& self) { return self.model().mean(0); })
      .def("reward_moments",
           [](Ranker& self) {
             const Model& model = self.model();
             return py::make_tuple(model.effective_rows(), model.reward_mean(),
                                   model.reward_variance());
           })
      .def("rank", &Ranker::rank)
      .def("decide", &Ranker::decide)
      .def("means", &Ranker::means)
      .def("explain", &Ranker::explain)
      .def("recent_effects", &Ranker::recent_effects)
      .def("learn", &Ranker::learn)
      .def("columns", &Ranker::columns)
      .def("reseed", &Ranker::reseed)
      .def("without_rows", &Ranker::without_rows)
      .def("save", &Ranker::saved)
      .def("restore", &Ranker::restore);
  module.attr("GROUPS") = kGroups;
  module.attr("MOST_ITEMS") = Offer::kMostItems;
}

}  // namespace lmcts::online
