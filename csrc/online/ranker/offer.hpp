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

  // For kEstimate the spread is the posterior's. For kExplore it is that which pays in a choice.
  void score(Model& model, const Side& context, Index position, Purpose purpose, Scores& scores,
             const Poll& poll);

 private:
  // Variances are relative to the noise's.
  struct Effect {
    std::uint64_t key = 0;
    Term term = kConstant;
    Index users = 0;
    Categories::Number category = 0;
    double mean = 0, variance = 0;
    double word_variance = 0;  // When exploring, that of the context's words is kept apart.
    double plays = kInfinity;  // Of a category,
    bool steady = false;       // and whether its rewards have hardly varied.
    Index noise = 0;           // Its place among the shared ones.
  };

  // How a term of the context is explored.
  struct Partner {
    double familiarity = 1;
    double wide_variance = 0, wide_share = 0;
  };

  void score_part(const Regression& part, const Side& context, Index position, Scores& scores,
                  const Poll& poll);
  void meet(const Regression& part, const Side& context);
  void include(const Regression& part, const Cross& cross, Effect& effect) const;
  void describe_category(const Regression& part, Effect& effect) const;

  std::vector<Term> terms_;               // All the items', end to end,
  std::vector<std::uint32_t> effect_of_;  // and for each the index of its effect.
  std::vector<std::size_t> ends_;
  std::vector<std::uint64_t> identities_;
  Keyed<Effect> effects_, similarities_;

  // Of the latest context.
  bool exploring_ = false;
  std::vector<Term> context_;
  std::vector<Partner> partners_;            // The constant's, and then one for each of those.
  std::vector<const Effect*> least_played_;  // Of each item's effects.
  Scores size_scores_;
};

}  // namespace lmcts::online::ranker
