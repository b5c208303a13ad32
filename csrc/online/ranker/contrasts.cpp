#include "online/ranker/contrasts.hpp"

#include <numeric>

namespace lmcts::online::ranker {
namespace {

// A number gets a contrast if its variance inflation factor, Cⱼⱼ·Pⱼⱼ, is above this.
constexpr double kInflation = 3;

// This share of each variance is added to it, so that numbers that are copies get a contrast of 0.
constexpr double kJitter = 1e-3;

// Gauss–Jordan elimination in place, which needs no pivoting on a positive definite matrix.
void invert(std::vector<double>& matrix, Index size) {
  for (Index k = 0; k < size; ++k) {
    double* pivot_row = &matrix[k * size];
    const double pivot = std::exchange(pivot_row[k], 1);
    for (Index j = 0; j < size; ++j) pivot_row[j] /= pivot;
    for (Index i = 0; i < size; ++i) {
      if (i == k) continue;
      const double factor = std::exchange(matrix[i * size + k], 0);
      for (Index j = 0; j < size; ++j) matrix[i * size + j] -= factor * pivot_row[j];
    }
  }
}

}  // namespace

Contrasts::Values Contrasts::centred(const Side& side) const {
  Values x;
  for (Index j = 0; j < numbers_.size(); ++j) x[j] = -numbers_[j].mean;
  for (const Term& term : side.terms) {
    const Number* number = term.linear ? numbers_.find(term.key) : nullptr;
    if (number) x[numbers_.index_of(*number)] += term.x;
  }
  return x;
}

bool Contrasts::fit(std::span<const Side* const> sides) {
  const bool had_some = numbers_.size() > 0;
  const double rows = sides.size();
  numbers_.clear();
  for (const Side* side : sides) {
    for (const Term& term : side->terms) {
      if (!term.linear || (numbers_.size() == kMostNumbers && !numbers_.find(term.key))) continue;
      numbers_[numbers_.insert(term.key).first].mean += term.x / rows;
    }
  }
  const Index size = numbers_.size();
  coefficients_.assign(size * size, 0);
  for (const Side* side : sides) {
    const Values x = centred(*side);
    for (Index i = 0; i < size; ++i) {
      for (Index j = 0; j < size; ++j) coefficients_[i * size + j] += x[i] * x[j] / rows;
    }
  }
  Values variances;
  for (Index j = 0; j < size; ++j) {
    variances[j] = coefficients_[j * size + j];
    coefficients_[j * size + j] += kJitter * (variances[j] + kJitter);
  }
  invert(coefficients_, size);

  // A regression on few rows fits by chance, which the inflation factor is adjusted for.
  bool has_some = false;
  for (Index j = 0; j < size; ++j) {
    const double precision = coefficients_[j * size + j];
    const bool needed = variances[j] * precision * (1 - 3 * size / rows) > kInflation;
    const double scale = needed ? std::sqrt(variances[j] / precision) : 0;
    for (Index k = 0; k < size; ++k) coefficients_[j * size + k] *= scale;
    has_some |= needed;
  }
  if (!has_some) *this = {};
  return had_some || has_some;
}

void Contrasts::add_to(Side& side) const {
  const Index size = numbers_.size();
  if (size == 0) return;
  const Values x = centred(side);
  std::array<Term, kMostNumbers> added;
  Index count = 0;
  for (const Term& term : side.terms) {
    const Number* number = term.linear && count < size ? numbers_.find(term.key) : nullptr;
    if (!number) continue;
    const double* row = &coefficients_[numbers_.index_of(*number) * size];
    const double contrast = std::inner_product(row, row + size, x.begin(), 0.0);
    if (contrast == 0) continue;
    added[count++] = {mix(term.key) >> 11, float(std::clamp(contrast, -6.0, 6.0)), term.group,
                      Term::kNarrow, true};
  }
  side.terms.insert(side.terms.begin(), added.begin(), added.begin() + count);
}

void Contrasts::archive(Archive& archive) {
  archive.length("contrasts.count", numbers_.all(), "contrasts.key");
  archive.each("contrasts.key", numbers_.all(), &Number::key);
  archive.each("contrasts.mean", numbers_.all(), &Number::mean);
  if (archive.restoring()) {
    Archive::require(numbers_.size() <= kMostNumbers && numbers_.reindex(), "contrasts.key");
  }
  archive.array("contrasts.coefficients", coefficients_, numbers_.size() * numbers_.size());
}

}  // namespace lmcts::online::ranker
