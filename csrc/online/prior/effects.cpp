#include "online/prior/effects.hpp"

#include <numeric>

namespace lmcts::online {

namespace {

// The variance of an effect that stands out, and how many of an action's are expected to.
constexpr double kSlab = 16, kStandouts = 0.5;

}  // namespace

Standout standout(const Likelihood& likelihood, double group_variance, double odds) {
  const auto [p, b, h] = likelihood.beside(group_variance);
  const double narrowing = 1 + kSlab * p;
  odds *= std::exp(std::fmin(kSlab * b * b / narrowing / 2, 50)) / std::sqrt(1 + kSlab * h);
  return {odds / (1 + odds), kSlab * odds / (narrowing + odds)};
}

double fit_effects(std::span<const Likelihood> likelihoods, std::span<EffectPrior* const> priors,
                   double expected_variance, bool gaussian) {
  if (priors.empty()) return 1;
  const Index actions = std::ssize(priors), dim = std::ssize(likelihoods) / actions;
  std::vector<Evidence> evidence(actions);
  for (Index a = 0; a < actions; ++a) {
    for (Index j = 0; j < dim; ++j)
      evidence[a].add(likelihoods[a * dim + j].beside(priors[a]->standouts[j]));
  }
  // Where a GLM separates its rows, only the prior bounds the effects, so it is widened less.
  Vector variances = fit_variances(evidence, expected_variance, gaussian ? 16 : 4);
  // An action that has only been played where it earns nothing seems to have no effects at all.
  // With little noise and many features that outweighs any hyperprior, so none may be far below the
  // mean.
  const double lowest = gaussian * std::reduce(variances.begin(), variances.end()) / actions / 2;
  for (double& variance : variances) variance = std::max(variance, lowest);

  // A feature that stands out for some actions is likelier to do so for another.
  double moved = 1;
  Vector shares(actions);
  for (Index j = 0; j < dim; ++j) {
    for (Index a = 0; a < actions; ++a) {
      shares[a] =
          standout(likelihoods[a * dim + j], variances[a], kStandouts / dim).chance / actions;
    }
    const double share = std::reduce(shares.begin(), shares.end());
    for (Index a = 0; a < actions; ++a) {
      double& own = priors[a]->standouts[j];
      const double before = priors[a]->variance + own,
                   odds = std::max(kStandouts / dim, share - shares[a]);
      own = standout(likelihoods[a * dim + j], variances[a], odds).variance;
      moved = std::max({moved, (variances[a] + own) / before, before / (variances[a] + own)});
    }
  }
  for (Index a = 0; a < actions; ++a) priors[a]->variance = variances[a];
  return moved;
}

}  // namespace lmcts::online
