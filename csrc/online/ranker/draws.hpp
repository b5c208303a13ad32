// An offer's score distribution.
#pragma once

#include "online/policy/policy.hpp"
#include "online/ranker/offer.hpp"

namespace lmcts::online::ranker {

// The predictors leave out what all items have in common. `scores` refers to `offer`.
void to_scores(const Model& model, const Offer& offer, double temperature, Scores& scores);

}  // namespace lmcts::online::ranker
