// The ridge regression that turns the local statistics into a correction of the base model. All
// actions share it, and it says nothing until those features have proved their worth.
#pragma once

#include "online/algebra/products.hpp"

namespace lmcts::online::forest {

class StackingRidge {
 public:
  static constexpr Index kFeatures = 16;  // With two to spare, for whole vectors.

  // From 0 to 1. The coefficients include it as a factor.
  double trust() const { return trust_; }
  const Vector& coefficients() const { return coefficients_; }
  double error_variance() const { return error_variance_; }

  // Earlier examples fade so that about `memory` of them count.
  void learn(const Vector& features, double error, double weight, double memory) {
    const double kept = 1 - 1 / memory;
    for (Index i = 0; i < kFeatures; ++i) {
      for (Index j = 0; j <= i; j += kWidth) {
        store(products_[i] + j,
              kept * load(products_[i] + j) + weight * features[i] * load(&features[j]));
      }
      cross_products_[i] = kept * cross_products_[i] + weight * features[i] * error;
    }
    squares_ = kept * squares_ + weight * error * error;
    weight_ = kept * weight_ + weight;
    examples_ = kept * examples_ + 1;
    const double said = dot(features, fitted_), gain = weight * said * (2 * error - said);
    gains_ = kept * gains_ + gain;
    gain_squares_ = kept * kept * gain_squares_ + gain * gain;
  }

  void solve() {
    if (!(weight_ > 0 && squares_ > 0)) return;
    Rows hessian = products_, inverse(kFeatures);
    for (Index i = 0; i < kFeatures; ++i) {
      const bool unused = estimates_residual(i) && cross_products_[i] < 0;
      hessian[i][i] += unused ? 1e20 * weight_ : weight_ / examples_;
    }
    if (!extend_inverse_factor(inverse, std::move(hessian))) return;
    Vector whitened(kFeatures);
    inverse.multiply<Rows::kLowerTriangle>(cross_products_.data(), whitened.data(), 0, kFeatures);
    fitted_.assign(kFeatures, 0);
    inverse.combine<Rows::kLowerTriangle>(whitened.data(), fitted_.data(), 0, kFeatures);
    const double explained = dot(whitened, whitened);
    error_variance_ = std::max(0.0, squares_ - explained) / weight_;
    const double chi_squared = explained / squares_ * examples_;
    const double z = gain_squares_ > 0 ? gains_ / std::sqrt(gain_squares_) : 0;
    trust_ = chi_squared > kChanceFit
                 ? (1 - kChanceFit / chi_squared) * std::clamp(z - kChanceGain, 0.0, 1.0)
                 : 0;
    for (Index i = 0; i < kFeatures; ++i) coefficients_[i] = trust_ * fitted_[i];
  }

  void archive(Archive& archive) {
    products_.archive(archive, "stacking.products", kFeatures, kFeatures, Rows::kLowerTriangle);
    archive.array("stacking.cross_products", cross_products_, kFeatures);
    archive.array("stacking.fitted", fitted_, kFeatures);
    archive.array("stacking.coefficients", coefficients_, kFeatures);
    archive.number("stacking.squares", squares_, 0);
    archive.number("stacking.weight", weight_, 0);
    archive.number("stacking.examples", examples_, 0);
    archive.number("stacking.gains", gains_);
    archive.number("stacking.gain_squares", gain_squares_, 0);
    archive.number("stacking.error_variance", error_variance_, 0);
    archive.number("stacking.trust", trust_, 0);
  }

 private:
  // These features each estimate the residual itself. Leaving a row out makes them lean away from
  // its residual, so one that correlates negatively with the residuals is not used.
  static bool estimates_residual(Index feature) {
    return feature < 6 || feature == 10 || feature == 11;
  }

  // Trust needs a closer fit than useless features would give, where examples repeat. It also needs
  // gains on examples not yet learned, in their own standard deviations, which no wild reward
  // gives.
  static constexpr double kChanceFit = 30, kChanceGain = 1.5;

  Rows products_ = Rows(kFeatures, kFeatures);
  Vector cross_products_ = Vector(kFeatures), fitted_ = cross_products_,
         coefficients_ = cross_products_;
  double squares_ = 0, weight_ = 0, examples_ = 0;
  // By how much `fitted_` lowered each example's squared error before it learned from it.
  double gains_ = 0, gain_squares_ = 0;
  double error_variance_ = 0, trust_ = 0;
};

}  // namespace lmcts::online::forest
