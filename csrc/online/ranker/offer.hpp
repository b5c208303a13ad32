// The items of a request, and their score distribution in a context.
//
// Given the context, each distinct term of the items has one normal effect, which all items with
// that term share. An item's score is a sum of those. So the weights are looked up once for each
// distinct term, and a draw needs no more normals than there are shared terms and items.
#pragma once

#include "online/ranker/model.hpp"

namespace lmcts::online::ranker {

class Offer {
 public:
  static constexpr Index kMostItems = 100'000, kMostTerms = 1 << 24;
  using Purpose = forest::Forest::Purpose;

  // Items and contexts have been scored. The same items may be asked about in many contexts.
  void clear();
  void add(const Side& item);
  Index size() const { return std::ssize(identities_); }
  Index terms() const { return std::ssize(terms_); }

  // For kEstimate the spread is the posterior's. For kExplore it leaves out what all items have in
  // common, and what is unknown about a context's term counts only as far as that term has come
  // before: a visitor who may not return is no reason to explore.
  void score(Model& model, const Side& context, Index position, Purpose purpose, Scores& scores,
             const Poll& poll);

 private:
  // Variances are relative to the noise's.
  struct Effect {
    std::uint64_t key = 0;
    Term term = kConstant;
    Index users = 0;
    double mean = 0, variance = 0;
    double word_variance = 0;  // When exploring, that of the context's words is kept apart.
    double plays = kInfinity;  // Of a category.
    Index noise = 0;           // Its place among the shared ones.
  };

  void meet(const Model& model, const Side& context, bool exploring);
  void include(const Model& model, const Cross& cross, Effect& effect) const;

  std::vector<Term> terms_;               // All the items', end to end,
  std::vector<std::uint32_t> effect_of_;  // and for each the index of its effect.
  std::vector<std::size_t> ends_;
  std::vector<std::uint64_t> identities_;
  Keyed<Effect> effects_, similarities_;
  std::vector<double> plays_;

  std::vector<Term> context_;
  std::vector<double> familiarity_;  // Of each of those, from 0 to 1.
  bool exploring_ = false;
  // Under a discount, the prior's width is drawn in units of the rewards' spread, not the noise's.
  // So what was forgotten is tried again, however well the items that are played are predicted.
  double prior_share_ = 1;
};

}  // namespace lmcts::online::ranker
