// The Ranker's model for Python, which checks the arguments and lets one thread in at a time.
#include <pybind11/stl.h>

#include "bindings/features_reading.hpp"
#include "bindings/interrupts.hpp"
#include "bindings/online.hpp"
#include "bindings/record.hpp"
#include "online/policy/policy.hpp"
#include "online/ranker/offer.hpp"

namespace lmcts::online::ranker {
namespace {

// In multiplications: what scoring and learning cost for each cross, and the curves for each row.
constexpr double kWorkToScore = 10, kWorkToLearn = 200, kWorkOfCurves = 3e4;

struct State {
  Model model;
  Stream stream;

  void archive(Archive& archive) {
    stream.archive(archive);
    model.archive(archive);
  }
};

// Python's contexts or items, read through their schema.
class Reader {
 public:
  Reader(py::handle values, py::handle simplify, HashedSchema& schema, const char* whose)
      : source_(values, simplify, schema.declared()), schema_(schema), whose_(whose) {}

  Index rows() const { return source_.rows(); }

  // Returns how many terms of each role the side will have.
  std::array<Index, 4> read(Index row, Cells& cells, Side& side,
                            HashedSchema::Changes* changes = nullptr) {
    if (row % 64 == 63 && PyErr_CheckSignals() != 0) throw py::error_already_set();
    try {
      cells.clear();
      source_.read(row, cells);
      schema_.read(cells, side, changes);
      return schema_.sizes(side);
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

// One or more contexts with the same items, and the space to answer them in.
struct Request {
  std::vector<Side> contexts;
  Offer offer;
  double crosses = 0;

  Cells cells;
  Source source;
  std::vector<std::array<Index, 4>> item_sizes;
  Scores scores;
  Policy policy;

  Index rows() const { return std::ssize(contexts); }
};

// What each pair of groups adds to a row's linear predictor.
using Effects = std::map<Pair, double>;

// (4, 1): the rows, their weight after any discount, and the rewards' mean and squares about it.
Array<double> tallies_of(const Regression& regression, double rows) {
  const sparse::Posterior& posterior = regression.posterior();
  const double weight = posterior.effective_rows();
  const double sums[] = {rows, weight, regression.origin() + posterior.rewards().mean,
                         weight * posterior.reward_variance()};
  return Array<double>({4, 1}, sums);
}

class Ranker {
 public:
  Ranker(const std::string& family, std::optional<double> temperature, double discount,
         bool forgets_on_change, const py::list& categorical, const py::list& text,
         std::uint64_t seed, py::object simplify)
      : state_{Model({family == "auto" ? std::nullopt : std::optional(family_named(family)),
                      temperature, discount, forgets_on_change},
                     declared(categorical, text)),
               Stream(seed)},
        simplify_(std::move(simplify)) {}

  const Model& model() const { return state_.model; }
  void reseed(std::uint64_t seed) { state_.stream = Stream(seed); }
  void forget_rows(Index keep) { state_.model.forget_rows(keep); }
  py::dict saved() { return save(state_); }
  Ranker without_rows() const { return {{model().without_rows(), state_.stream}, simplify_}; }
  void restore(const py::dict& fields) {
    state_ = restored(State{Model(model().settings(), {}), Stream()}, fields);
  }

  // (contexts, draws, k) places.
  Array<Index> rank(py::handle contexts, py::handle items, Index k, Index draws, py::handle bonus) {
    const Lent request = read(contexts, items);
    Array<Index> places({request->rows(), draws, k});
    Index* out = places.mutable_data();
    answer(*request, Offer::Purpose::kExplore, 10 * draws, bonus, {}, [&](const Poll& poll) {
      for (Index draw = 0; draw < draws; ++draw, out += k, poll()) {
        request->policy.rank(request->scores, k, state_.stream, out);
      }
    });
    return places;
  }

  // For each context, and in it each of k slots: the item, its chance, and all items' chances.
  py::list decide(py::handle contexts, py::handle items, Index k, Index draws, double floor,
                  py::handle bonus) {
    const Lent request = read(contexts, items);
    const Index count = request->offer.size();
    std::vector<Index> chosen(request->rows() * k);
    std::vector<double> chances(chosen.size() * count);
    Index done = 0;
    answer(*request, Offer::Purpose::kExplore, k * draws, bonus, {}, [&](const Poll& poll) {
      request->policy.decide(request->scores, k, draws, floor, state_.stream, poll, &chosen[done],
                             &chances[done * count]);
      done += k;
    });
    py::list slots(done);
    for (Index slot = 0; slot < done; ++slot) {
      const double* row = &chances[slot * count];
      slots[slot] = py::make_tuple(chosen[slot], row[chosen[slot]], Array<double>(count, row));
    }
    return slots;
  }

  // For one context: the item, all items' chances, and the items by falling mean score.
  py::tuple decide_in_order(py::handle context, py::handle items, Index draws, double floor) {
    const Lent request = read(context, items);
    const Index count = request->offer.size();
    std::vector<double> chances(count), means(count);
    std::vector<Index> order(count);
    Index chosen = 0;
    answer(*request, Offer::Purpose::kExplore, draws, py::none(), {}, [&](const Poll& poll) {
      for (Index k = 0; k < count; ++k) means[order[k] = k] = request->scores.reward(k);
      request->policy.decide(request->scores, 1, draws, floor, state_.stream, poll, &chosen,
                             chances.data());
    });
    std::ranges::stable_sort(order, std::greater(), [&](Index k) { return means[k]; });
    return py::make_tuple(chosen, chances, order);
  }

  // (contexts, items).
  Array<double> means(py::handle contexts, py::handle items, std::optional<Index> position) {
    const Lent request = read(contexts, items);
    Array<double> means({request->rows(), request->offer.size()});
    double* out = means.mutable_data();
    answer(*request, Offer::Purpose::kEstimate, 1, py::none(), position, [&](const Poll&) {
      for (Index k = 0; k < request->offer.size(); ++k) *out++ = request->scores.reward(k);
    });
    return means;
  }

  // (contexts, draws, items).
  Array<double> sample_means(py::handle contexts, py::handle items, Index draws) {
    return sampled(*read(contexts, items), draws, state_.stream);
  }

  // For one context: the (5, items) fields of intervals.Beliefs, (draws, items) draws of the mean
  // rewards, and each item's effects in the main part and in any size part.
  py::tuple explain(py::handle context, py::handle items, Index draws) {
    std::vector<Effects> effects, size_effects;
    const Lent request = read(context, items, [&](const Source& row) {
      effects.push_back(effects_in(model().main, row));
      size_effects.push_back(model().size ? effects_in(*model().size, row) : Effects());
    });
    Stream own;  // So that explaining changes no later choice.
    const Array<double> drawn = sampled(*request, draws, own);
    const Scores& scores = request->scores;
    Array<double> beliefs({Index{5}, scores.size()});
    for (Index k = 0; k < scores.size(); ++k) {
      beliefs.mutable_at(0, k) = scores.origin + scores.mean[k];
      beliefs.mutable_at(1, k) = std::sqrt(scores.variance(k));
      beliefs.mutable_at(2, k) = scores.shift.empty() ? 0 : scores.shift[k];
      beliefs.mutable_at(3, k) = scores.shift_sd.empty() ? 0 : scores.shift_sd[k];
      beliefs.mutable_at(4, k) = scores.factor.empty() ? 1 : scores.factor[k];
    }
    return py::make_tuple(beliefs, drawn[py::int_(0)], effects, size_effects);
  }

  // The fields of intervals.Parts, or None unless the family is "auto".
  py::object parts() const {
    const std::optional<TwoParts>& parts = model().parts;
    if (!parts) return py::none();
    py::object sizes = py::none();
    if (const auto& size = model().size)
      sizes = tallies_of(*size, size->posterior().rows_learned());
    return py::make_tuple(parts->has_chance(), parts->common_size(), sizes, parts->lowest(),
                          parts->highest());
  }

  // Of the main part's latest stored rows, in it and in any size part.
  std::pair<std::vector<Effects>, std::vector<Effects>> recent_effects(Index most) const {
    std::vector<Effects> effects, size_effects;
    const sparse::Store& store = model().main.posterior().store;
    for (Index age = std::min(most, store.size()); age > 0; --age) {
      const Source& row = *store[store.end() - age].source;
      effects.push_back(effects_in(model().main, row));
      size_effects.push_back(model().size ? effects_in(*model().size, row) : Effects());
    }
    return {effects, size_effects};
  }

  // One context or one item may serve for all rows.
  void learn(py::handle contexts, py::handle items, Index count, py::handle rewards,
             py::handle weights, py::handle positions, py::handle replaced) {
    Model& model = state_.model;
    const Lent request = lend();
    HashedSchema::Changes of_contexts = model.encoder.contexts.no_changes();
    HashedSchema::Changes of_items = model.encoder.items.no_changes();
    try {
      Reader context(contexts, simplify_, model.encoder.contexts, "context");
      Reader item(items, simplify_, model.encoder.items, "item");
      const Values<double> earned(rewards), counted(weights), earlier(replaced);
      const Values<Index> placed(positions);
      std::vector<Observation> rows(count);
      Source& source = request->source;
      double work = kWorkOfCurves * count;
      for (Index i = 0; i < count; ++i) {
        const double weight = counted.data() ? counted.data()[i] : 1;
        const auto sizes = context.read(i % context.rows(), request->cells, source.context,
                                        weight > 0 ? &of_contexts : nullptr);
        work += kWorkToLearn *
                checked_crosses(sizes, item.read(i % item.rows(), request->cells, source.item,
                                                 weight > 0 ? &of_items : nullptr));
        source.position = placed.data() ? placed.data()[i] : kNoPosition;
        rows[i] = {source, earned.data()[i], weight};
        if (earlier.data()) rows[i].replaced = earlier.data()[i];
      }
      all_or_none(model, work,
                  [&](Model& learner, const Poll& poll) { learner.learn(std::move(rows), poll); });
    } catch (...) {
      model.encoder.contexts.take_back(of_contexts);
      model.encoder.items.take_back(of_items);
      throw;
    }
    warn();
  }

  // Each column's name, its groups, whether it holds numbers, and whether it is the combined one.
  py::list columns(bool of_items) const {
    py::list found;
    const HashedSchema& schema = of_items ? model().encoder.items : model().encoder.contexts;
    for (Index at = 0; at < schema.columns().size(); ++at) {
      const HashedSchema::Encoding& column = schema.encodings()[at];
      const bool combined = schema.columns().name(at) == HashedSchema::kCombined;
      found.append(py::make_tuple(name_of(schema.columns(), at), column.group, column.digest_group,
                                  !column.scores.empty(), combined));
    }
    return found;
  }

 private:
  Ranker(State state, py::object simplify)
      : state_(std::move(state)), simplify_(std::move(simplify)) {}

  // A request's space is lent for a call, since a signal's handler may make another within it. It
  // is kept for the next unless it has grown large.
  struct GiveBack {
    std::unique_ptr<Request>* home;
    void operator()(Request* request) const {
      home->reset(request);
      if (request->offer.terms() > 1 << 18 || request->rows() > 1) home->reset();
    }
  };
  using Lent = std::unique_ptr<Request, GiveBack>;
  Lent lend() { return {spare_ ? spare_.release() : new Request, {&spare_}}; }

  void warn() const {
    give_warnings(model().encoder.contexts.columns(), "context");
    give_warnings(model().encoder.items.columns(), "item");
  }

  static Effects effects_in(const Regression& regression, const Source& row) {
    Effects effects;
    row.each_cross([&](const Cross& cross, const Term&) {
      const Weight* weight = regression.find(cross);
      if (weight && cross.pair != kIntercept) effects[cross.pair] += cross.x * weight->theta;
    });
    return effects;
  }

  // `visit` gets the first context with each item.
  Lent read(py::handle contexts, py::handle items,
            const std::function<void(const Source&)>& visit = {}) {
    Model& model = state_.model;
    Lent request = lend();
    Reader context(contexts, simplify_, model.encoder.contexts, "context");
    Reader item(items, simplify_, model.encoder.items, "item");
    request->offer.clear();
    request->item_sizes.clear();
    request->contexts.resize(context.rows());
    request->crosses = 0;
    Side& side = request->source.item;
    std::vector<Side> kept;
    for (Index k = 0; k < item.rows(); ++k) {
      request->item_sizes.push_back(item.read(k, request->cells, side));
      model.encoder.score_item(side);
      request->offer.add(side);
      if (visit) kept.push_back(side);
    }
    for (Index i = 0; i < context.rows(); ++i) {
      const auto sizes = context.read(i, request->cells, request->contexts[i]);
      for (const auto& of_item : request->item_sizes)
        request->crosses += checked_crosses(sizes, of_item);
      model.encoder.score_context(request->contexts[i]);
    }
    warn();
    for (Side& each : kept) visit({request->contexts.at(0), std::move(each)});
    return request;
  }

  // Calls `use(poll)` with the request's scores in each context in turn.
  template <class Use>
  void answer(Request& request, Offer::Purpose purpose, double draws, py::handle bonus,
              std::optional<Index> position, Use use) {
    const Values<double> added(bonus);
    const double* next_bonus = added.data();
    Offer& offer = request.offer;
    const double to_draw = draws * request.rows() * (offer.size() + offer.terms());
    interruptible(kWorkToScore * request.crosses + to_draw, [&](const Poll& poll) {
      for (const Side& context : request.contexts) {
        offer.score(state_.model, context, position.value_or(model().usual_position()), purpose,
                    request.scores, poll);
        request.scores.add_bonus(next_bonus);
        if (next_bonus) next_bonus += offer.size();
        use(poll);
      }
    });
  }

  Array<double> sampled(Request& request, Index draws, Stream& stream) {
    Array<double> means({request.rows(), draws, request.offer.size()});
    double* out = means.mutable_data();
    answer(request, Offer::Purpose::kEstimate, 10.0 * draws, py::none(), {}, [&](const Poll& poll) {
      request.policy.sample_means(request.scores, draws, stream, poll, out);
      out += draws * request.offer.size();
    });
    return means;
  }

  State state_;
  py::object simplify_;
  std::unique_ptr<Request> spare_;
};

void bind(py::module_& module) {
  py::class_<Ranker>(module, "Ranker", py::module_local())
      .def(py::init<const std::string&, std::optional<double>, double, bool, const py::list&,
                    const py::list&, std::uint64_t, py::object>())
      .def_property_readonly("observations",
                             [](Ranker& self) { return self.model().observations(); })
      .def("tallies",
           [](Ranker& self) { return tallies_of(self.model().main, self.model().observations()); })
      .def("parts", &Ranker::parts)
      .def("rank", &Ranker::rank)
      .def("decide", &Ranker::decide)
      .def("means", &Ranker::means)
      .def("sample_means", &Ranker::sample_means)
      .def("explain", &Ranker::explain)
      .def("recent_effects", &Ranker::recent_effects)
      .def("learn", &Ranker::learn, py::arg("contexts"), py::arg("items"), py::arg("count"),
           py::arg("rewards"), py::arg("weights"), py::arg("positions"),
           py::arg("replaced") = py::none())
      .def("forget_rows", &Ranker::forget_rows)
      .def("decide_in_order", &Ranker::decide_in_order)
      .def("columns", &Ranker::columns)
      .def("reseed", &Ranker::reseed)
      .def("without_rows", &Ranker::without_rows)
      .def("save", &Ranker::saved)
      .def("restore", &Ranker::restore);
  module.attr("GROUPS") = kGroups;
  module.attr("MOST_ITEMS") = Offer::kMostItems;
}

}  // namespace
}  // namespace lmcts::online::ranker

void lmcts::online::bind_ranker(py::module_& module) { ranker::bind(module); }
