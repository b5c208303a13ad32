// A GLM posterior in whitened coordinates, as exp(−energy(u)), computed in the type S.
//
// A point is (u, 1), padded with zeros: the 1 multiplies the column of predictors at the mode.
#pragma once

#include "common/lanczos.hpp"
#include "cpu/design.hpp"
#include "cpu/mala/laplace.hpp"

namespace lmcts {

template <class S>
class WhitenedTarget {
 public:
  // A quadratic loss is exactly ½‖u‖² here, so its rows are not read again.
  template <class T>
  WhitenedTarget(const GlmRequest<T>& request, const Laplace& laplace)
      : dim_(laplace.dim),
        family_(request.family),
        rows_(facts(family_).quadratic() ? 0 : request.rows),
        X_(Buffer<S>::unset(rows_ * (dim_ + 1))),
        origin_(rows_ ? whiten_rows(request, laplace, X_.get()) : std::vector<double>(dim_)),
        design_(X_, rows_, dim_ + 1, true),
        rewards_(Buffer<S>::zeros(design_.padded_rows())),
        weights_(Buffer<S>::zeros(design_.padded_rows())),
        prior_curvature_(Buffer<S>::zeros(dim_ * width())),
        prior_slope_(Buffer<S>::zeros(width())),
        origin_gradient_(Buffer<S>::zeros(width())) {
    for (Index i = 0; i < rows_; ++i) {
      rewards_[i] = request.rewards[i];
      weights_[i] = (request.weights ? request.weights[i] : 1) / request.chains.temperature;
    }
    for (Index i = 0; i < dim_; ++i) {
      for (Index j = 0; j < dim_; ++j) {
        prior_curvature_[i * width() + j] = rows_ ? laplace.prior_curvature[i * dim_ + j] : i == j;
      }
      prior_slope_[i] = rows_ ? laplace.prior_slope[i] : 0;
    }
    lowest_energy_ = excess(std::vector<double>(dim_));
    for (int halvings = 0; halvings <= 10 && !(excess(origin_) <= dim_ / 2.0); ++halvings) {
      for (double& value : origin_) value = halvings < 10 ? value / 2 : 0;
    }
    origin_energy_ = evaluate_one(origin_, origin_gradient_);
  }

  Index dim() const { return dim_; }
  Index width() const { return design_.width(); }
  const Design<S>& design() const { return design_; }

  // The greatest length of a whitened row that has weight.
  double longest_row() const {
    double longest = 0;
    for (Index i = 0; i < rows_; ++i) {
      const S* const row = X_ + i * (dim_ + 1);
      if (weights_[i] > 0) longest = std::max(longest, inner_product(row, row, dim_));
    }
    return std::sqrt(longest);
  }

  // Where chains begin: towards the mean, since the mode may lie in a corner between steep walls.
  const std::vector<double>& origin() const { return origin_; }
  const S* origin_gradient() const { return origin_gradient_; }
  double origin_energy() const { return origin_energy_; }

  // Under a convex energy, the excess over its least is no larger than a Gamma(d) variable. So a
  // draw is implausible with a chance below 10⁻⁹.
  bool plausible(double energy) const {
    return energy - lowest_energy_ <= dim_ + 6.5 * std::sqrt(dim_) + 21;
  }

  void place(const std::vector<double>& u, S* point) const {
    std::copy(u.begin(), u.end(), point);
    point[dim_] = 1;
  }

  // Writes the energies and gradients of as many points as `pass` was made for. A gradient is
  // padded with zeros.
  void evaluate(typename Design<S>::Pass& pass, Index count, const S* points, S* gradients,
                double* energies) const {
    pass(points, {family_, rewards_, weights_}, gradients, energies);
    for (Index slot = 0; slot < count; ++slot) {
      const S* const u = points + slot * width();
      S* const gradient = gradients + slot * width();
      Vec<S> energy = {};
      for (Index j = 0; j < width(); j += kLanes<S>) {
        Vec<S> bend = {};
        for (Index i = 0; i < dim_; ++i) bend += u[i] * load(prior_curvature_ + i * width() + j);
        const Vec<S> slope = load(prior_slope_ + j), total = load(gradient + j) + slope + bend;
        energy += load(u + j) * (slope + bend / 2);
        store(gradient + j, lane_numbers<S>() < S(dim_ - j) ? total : Vec<S>{});
      }
      energies[slot] += sum(energy);
      spend(dim_ * width());
    }
  }

  // The energy at `u` less that at the mode.
  double excess(const std::vector<double>& u) const {
    return evaluate_one(u, Buffer<S>::unset(width())) - lowest_energy_;
  }

 private:
  double evaluate_one(const std::vector<double>& u, S* gradient) const {
    typename Design<S>::Pass pass(design_, 1);
    const auto point = Buffer<S>::zeros(width());
    place(u, point);
    double energy;
    evaluate(pass, 1, point, gradient, &energy);
    return energy;
  }

  Index dim_;
  Family family_;
  Index rows_;
  Buffer<S> X_;
  std::vector<double> origin_;
  Design<S> design_;
  Buffer<S> rewards_, weights_, prior_curvature_, prior_slope_, origin_gradient_;
  double lowest_energy_ = 0, origin_energy_ = 0;
};

}  // namespace lmcts
