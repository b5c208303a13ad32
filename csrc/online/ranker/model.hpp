// What a Ranker knows: a sparse GLM over the crosses of a context's terms with an item's, a learned
// prior for it, and where the items are few a forest that corrects it.
#pragma once

#include "online/ranker/curves.hpp"
#include "online/ranker/prior.hpp"
#include "online/rewards/change.hpp"
#include "online/sparse/posterior.hpp"

namespace lmcts::online::ranker {

using sparse::Source;
using sparse::Weight;

struct Settings {
  Family family;
  double temperature, discount;
  bool forgets_on_change;
  Index most_rows = 1 << 15;  // Stored ones.
};

struct Observation {
  Source source;
  double reward = 0, weight = 1;
};

class Model {
 public:
  static constexpr Index kMostWeights = 1 << 20;

  Model(const Settings& settings, const Declared& declared);

  HashedSchema contexts, items;
  Curves curves;

  // The schemas have read the rows' sides, and taken on their columns.
  void learn(std::vector<Observation> rows, const Poll& poll);

  // Gives a side that its schema has read the terms of its numbers.
  void score_context(Side& context) const { contexts.score(context); }
  void score_item(Side& item) const { items.score(item); }

  const Settings& settings() const { return settings_; }
  const sparse::Posterior& posterior() const { return posterior_; }
  const Prior& prior() const { return prior_; }
  const Weight* find(const Cross& cross) const { return posterior_.store.weights.find(cross.key); }
  Index observations() const { return observations_; }
  // What the posterior's rewards are measured from: the first, if they are gaussian.
  double origin() const { return origin_; }
  // The one that predictions assume unless told: none if any row had none, and else the lowest.
  Index usual_position() const { return usual_position_.value_or(kNoPosition); }

  // One that chooses as this does, and is smaller: its rows are all folded.
  Model without_rows() const;

  // Restoring needs a new model.
  void archive(Archive& archive);

 private:
  Index version() const { return contexts.version() + items.version(); }
  std::vector<sparse::Entry> entries_of(Source& source);
  void learn_row(Observation observation);
  void replay(double visits, const Poll& poll);
  double fit_prior();
  bool has_changed(const sparse::Row& row, const sparse::Forecast& forecast);
  void archive_entries(Archive& archive);

  Settings settings_;
  sparse::Posterior posterior_;
  Prior prior_;
  Index observations_ = 0;
  std::optional<Index> usual_position_;
  double origin_ = 0, unapplied_discount_ = 1;
  ChangeDetector level_changes_, contrast_changes_;
  std::vector<sparse::Entry> entries_;  // Working space.
};

}  // namespace lmcts::online::ranker
