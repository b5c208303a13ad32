// Newton's method, on Eigen. Each iteration forms the Hessian in the basis that the last one left,
// where it is near the identity, so that columns of very different sizes, or nearly equal ones,
// lose no precision. Its two products of rows·d²/2 bound the speed.
#include "cpu/mala/laplace.hpp"

#include <Eigen/Cholesky>

#include "common/values.hpp"
#include "cpu/row_terms.hpp"
#include "cpu/threads.hpp"

namespace lmcts {
namespace {

using Matrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using Vector = Eigen::VectorXd;

constexpr Index kBlock = 64;  // Rows at a time.

// Calls visit(first, size) for each block of a range of rows that each take `row_work`.
template <class Visit>
void for_each_block(Index first, Index end, Index row_work, Visit visit) {
  for (; first < end; first += kBlock) {
    visit(first, std::min(kBlock, end - first));
    spend(kBlock * (row_work + 64));
  }
}

// Some rows' weighted terms at given predictors.
struct BlockTerms {
  double loss[kBlock], residual[kBlock], curvature[kBlock];
};

// A request's rows, in float64 whatever its type.
class Observations {
 public:
  template <class T>
  explicit Observations(const GlmRequest<T>& request)
      : rows(request.rows),
        dim(request.chains.dim),
        family_(request.family),
        block_([X = request.X, dim = dim](Index first, Index size) {
          Matrix block(size, dim);
          std::copy_n(X + first * dim, size * dim, block.data());
          return block;
        }),
        rewards_(round_up(rows, kBlock)),
        weights_(rewards_.size()),
        offsets_(Vector::Zero(rows)) {
    for (Index i = 0; i < rows; ++i) {
      rewards_[i] = request.rewards[i];
      weights_[i] = request.weights ? request.weights[i] : 1;
      if (request.offset) offsets_[i] = request.offset[i];
    }
  }

  Matrix block(Index first, Index size) const { return block_(first, size); }
  double weight(Index row) const { return weights_[row]; }
  const Vector& offsets() const { return offsets_; }

  // Of the block from row `first`.
  Vector predictors(const Matrix& block, Index first, const Vector& theta) const {
    const Vector products = block * theta;
    return products + offsets_.segment(first, block.rows());
  }

  // Of the block from row `first`.
  BlockTerms terms(Index first, const Vector& predictors) const {
    double padded_predictors[kBlock] = {};
    std::copy_n(predictors.data(), predictors.size(), padded_predictors);
    BlockTerms terms;
    with_family(family_, [&]<class F>(F) {
      for (Index i = 0; i < kBlock; i += kLanes<double>) {
        const Vec<double> z = load(padded_predictors + i), weight = load(&weights_[first + i]);
        Vec<double> residual;
        store(terms.loss + i,
              weighted<F>(weight, F::loss(z, load(&rewards_[first + i]), residual)));
        store(terms.residual + i, weighted<F>(weight, residual));
        store(terms.curvature + i, weighted<F>(weight, F::curvature(z)));
      }
    });
    return terms;
  }

  const Index rows, dim;

 private:
  Family family_;
  std::function<Matrix(Index, Index)> block_;
  std::vector<double> rewards_, weights_;
  Vector offsets_;
};

void add_squares(const Matrix& rows, double scale, Matrix& lower) {
  lower.selfadjointView<Eigen::Lower>().rankUpdate(rows.transpose(), scale);
}

// The prior, with its precisions as shares of the largest.
struct Prior {
  double strongest;
  Vector shares, mean;

  explicit Prior(const GlmPrior& prior)
      : strongest(prior.strongest),
        shares(Vector::Map(prior.ridge.data(), prior.dim()) / strongest),
        mean(Vector::Map(prior.mean.data(), prior.dim())) {}

  // Its gradient, over `strongest`.
  Vector slope(const Vector& theta) const { return shares.cwiseProduct(theta - mean); }

  // The lower triangle of Wᵀ·diag(ridge)·W.
  Matrix curvature(const Matrix& W) const {
    Matrix lower = Matrix::Zero(W.rows(), W.rows());
    for_each_block(0, W.rows(), W.size(), [&](Index first, Index size) {
      Matrix rows = W.middleRows(first, size);
      for (Index i = 0; i < size; ++i) rows.row(i) *= std::sqrt(shares[first + i]);
      add_squares(rows, strongest, lower);
    });
    return lower;
  }
};

Matrix times_basis(const Matrix& rows, const Matrix& W) {
  return rows * W.triangularView<Eigen::Upper>();
}

class Newton {
 public:
  Newton(const Observations& data, const Prior& prior)
      : theta(Vector::Zero(data.dim)),
        W(Matrix::Identity(data.dim, data.dim)),
        data_(data),
        prior_(prior),
        predictors_(data.offsets()) {}

  void move_if_lower(const Vector& guess) {
    Vector predictors(data_.rows);
    for_each_block(0, data_.rows, data_.dim, [&](Index first, Index size) {
      predictors.segment(first, size) = data_.predictors(data_.block(first, size), first, guess);
    });
    if (!(loss(guess, predictors) < loss(theta, predictors_))) return;
    theta = guess;
    predictors_ = predictors;
  }

  // Where the rows are separable the loss is tiny long before the mode, while its curvature still
  // falls by e at each iteration. So the search ends only once the curvature has settled too.
  void search(double tolerance) {
    double last_gain = kInfinity;
    for (int iteration = 0; iteration < 300; ++iteration) {
      const auto [gradient, change] = whiten();
      const double gain = gradient.squaredNorm();
      if (!std::isfinite(gain)) refuse_overflow<double>("the loss's gradient");
      descend(-(W * gradient));
      if (change < 0.01 && (gain <= tolerance || gain >= last_gain)) return;
      last_gain = gain;
    }
  }

  Vector theta;
  Matrix W;

 private:
  struct Derivatives {
    Vector gradient;
    Matrix hessian;  // The lower triangle.
  };

  double loss(const Vector& point, const Vector& predictors) const {
    double total = prior_.strongest * prior_.slope(point).dot(point - prior_.mean) / 2;
    for_each_block(0, data_.rows, 0, [&](Index first, Index size) {
      total += Vector::Map(data_.terms(first, predictors.segment(first, size)).loss, size).sum();
    });
    return total;
  }

  // In the coordinates of W. The rows are summed in parts that depend on their shape alone.
  Derivatives differentiate() {
    const Index dim = data_.dim;
    const Index count =
        std::max<Index>(1, std::min<Index>({data_.rows / 2048, 16, (1 << 22) / W.size()}));
    const Index each = round_up(ceil_div(data_.rows, count), kBlock);
    std::vector<Derivatives> parts(count, {Vector::Zero(dim), Matrix::Zero(dim, dim)});
    parallel_for(count, each * (W.size() + 64.0), [&](Index part) {
      const Index end = std::min(data_.rows, (part + 1) * each);
      for_each_block(part * each, end, W.size(), [&](Index first, Index size) {
        const BlockTerms terms = data_.terms(first, predictors_.segment(first, size));
        Matrix whitened = times_basis(data_.block(first, size), W);
        parts[part].gradient += whitened.transpose() * Vector::Map(terms.residual, size);
        for (Index i = 0; i < size; ++i) whitened.row(i) *= std::sqrt(terms.curvature[i]);
        add_squares(whitened, 1, parts[part].hessian);
      });
    });
    Derivatives total = {prior_.strongest * (W.transpose() * prior_.slope(theta)),
                         prior_.curvature(W)};
    for (const Derivatives& part : parts) {
      total.gradient += part.gradient;
      total.hessian += part.hessian;
    }
    return total;
  }

  // Makes the Hessian the identity. Returns the gradient in the new basis, and how far the Hessian
  // was from the identity.
  std::pair<Vector, double> whiten() {
    auto [gradient, hessian] = differentiate();
    const double change = (hessian - Matrix::Identity(data_.dim, data_.dim)).cwiseAbs().maxCoeff();
    // Between equal columns rounding can hide the ridge. The next iteration undoes this margin.
    hessian.diagonal() *= 1 + 1e-12;
    const Eigen::LLT<Matrix> factor(hessian);
    if (find_outside(hessian.data(), hessian.size()) || factor.info() != Eigen::Success) {
      refuse_overflow<double>("the loss's curvature");
    }
    for_each_block(0, data_.dim, W.size(), [&](Index first, Index size) {
      factor.matrixU().solveInPlace<Eigen::OnTheRight>(W.middleRows(first, size));
    });
    factor.matrixL().solveInPlace(gradient);
    return {gradient, change};
  }

  // Takes the first of `move`, half of it, a quarter and so on, that lowers the loss.
  void descend(const Vector& move) {
    Vector shifts(data_.rows);
    for_each_block(0, data_.rows, data_.dim, [&](Index first, Index size) {
      shifts.segment(first, size) = data_.block(first, size) * move;
    });
    const auto slope_at = [&](double share) {
      double slope = prior_.strongest * move.dot(prior_.slope(theta + share * move));
      for_each_block(0, data_.rows, 0, [&](Index first, Index size) {
        const auto shift = shifts.segment(first, size);
        const BlockTerms terms =
            data_.terms(first, predictors_.segment(first, size) + share * shift);
        slope += shift.dot(Vector::Map(terms.residual, size));
      });
      return std::isfinite(slope) ? slope : kInfinity;
    };
    if (!(slope_at(0) < 0)) return;
    // The loss is convex, so it has fallen if the slopes half way and at the end sum to below zero.
    double share = 1;
    for (double slope = slope_at(share); slope > 0 && share > 0; share /= 2) {
      const double half_way = slope_at(share / 2);
      if (half_way + slope <= 0) break;
      slope = half_way;
    }
    theta += share * move;
    predictors_ += share * shifts;
  }

  const Observations& data_;
  const Prior& prior_;
  Vector predictors_;
};

template <class Numbers>
std::vector<double> listed(const Numbers& numbers) {
  return {numbers.data(), numbers.data() + numbers.size()};
}

Laplace fit(const Observations& data, const Prior& prior, double temperature,
            const std::vector<double>& guess) {
  Newton newton(data, prior);
  if (!guess.empty()) newton.move_if_lower(Vector::Map(guess.data(), data.dim));
  newton.search(1e-4 * temperature);
  const Matrix& W = newton.W;
  const Vector slope =
      prior.strongest / std::sqrt(temperature) * (W.transpose() * prior.slope(newton.theta));
  Laplace laplace = {
      .dim = data.dim,
      .mode = listed(newton.theta),
      .basis = listed(Matrix(std::sqrt(temperature) * W)),
      .prior_curvature = listed(Matrix(prior.curvature(W).selfadjointView<Eigen::Lower>())),
      .prior_slope = listed(slope),
      .loss_size = 0,
      .largest_number = 0};
  const double widest = std::sqrt(temperature) * W.cwiseAbs().sum();
  for_each_block(0, data.rows, data.dim, [&](Index first, Index size) {
    const Matrix block = data.block(first, size);
    const Vector z = data.predictors(block, first, newton.theta);
    const BlockTerms terms = data.terms(first, z);
    double& largest = laplace.largest_number;
    largest = std::max(largest, widest * block.cwiseAbs().maxCoeff());
    for (Index i = 0; i < size; ++i) {
      // Equal rows round alike, so their errors add up in full.
      const double slopes = terms.curvature[i] + std::fabs(terms.residual[i]);
      laplace.loss_size +=
          (std::fabs(terms.loss[i]) + slopes * (1 + std::fabs(z[i]))) / temperature;
      largest = std::max({largest, std::fabs(z[i]), data.weight(first + i) / temperature});
    }
  });
  return laplace;
}

// Calls write(first, block of X·W, its predictors at the mode), and returns the first correction
// from the mode to the mean: −½·Σ cᵢ'·‖xᵢ‖²·xᵢ, with xᵢ whitened and cᵢ' the slope of the row's
// curvature.
std::vector<double> whiten(const Observations& data, const Laplace& laplace, double temperature,
                           const std::function<void(Index, const Matrix&, const Vector&)>& write) {
  constexpr double kNudge = 0.25;
  const Matrix W = Matrix::Map(laplace.basis.data(), data.dim, data.dim);
  const Vector mode = Vector::Map(laplace.mode.data(), data.dim);
  Vector mean = Vector::Zero(data.dim);
  for_each_block(0, data.rows, W.size(), [&](Index first, Index size) {
    const Matrix block = data.block(first, size), whitened = times_basis(block, W);
    const Vector z = data.predictors(block, first, mode);
    write(first, whitened, z);
    const BlockTerms above = data.terms(first, z.array() + kNudge);
    const BlockTerms below = data.terms(first, z.array() - kNudge);
    for (Index i = 0; i < size; ++i) {
      const double slope = (above.curvature[i] - below.curvature[i]) / (2 * kNudge) / temperature;
      const double length = whitened.row(i).norm();
      // A long row is a wall, where the series fails. It pushes by at most one deviation.
      if (slope != 0) mean -= slope * length * std::min(length / 2, 1.0) * whitened.row(i);
    }
  });
  return listed(mean);
}

}  // namespace

template <class T>
Laplace fit_laplace(const GlmRequest<T>& request, const GlmPrior& prior,
                    const std::vector<double>& guess) {
  return fit(Observations(request), Prior(prior), request.chains.temperature, guess);
}

template <class T, class S>
std::vector<double> whiten_rows(const GlmRequest<T>& request, const Laplace& laplace, S* whitened) {
  const Index dim = laplace.dim;
  return whiten(Observations(request), laplace, request.chains.temperature,
                [&](Index first, const Matrix& block, const Vector& predictors) {
                  for (Index i = 0; i < block.rows(); ++i) {
                    S* const row = whitened + (first + i) * (dim + 1);
                    std::copy_n(block.data() + i * dim, dim, row);
                    row[dim] = predictors[i];
                  }
                });
}

template Laplace fit_laplace(const GlmRequest<float>&, const GlmPrior&, const std::vector<double>&);
template Laplace fit_laplace(const GlmRequest<double>&, const GlmPrior&,
                             const std::vector<double>&);
template std::vector<double> whiten_rows(const GlmRequest<float>&, const Laplace&, float*);
template std::vector<double> whiten_rows(const GlmRequest<float>&, const Laplace&, double*);
template std::vector<double> whiten_rows(const GlmRequest<double>&, const Laplace&, float*);
template std::vector<double> whiten_rows(const GlmRequest<double>&, const Laplace&, double*);

}  // namespace lmcts
