#include "online/dense/summary.hpp"

#include "online/rewards/expansion.hpp"

namespace lmcts::online::dense {
namespace {

constexpr double kSmallestScale = 1e-100;

// The prior is renewed when this share of the rows' weight is new, or twice this share of the
// rewards' spread.
constexpr double kNewShare = 0.1;

// With this many, a renewal for each feature's second and third value would cost too much.
constexpr Index kManyFeatures = 256;

constexpr Index kHighestDim = 1 << 16;

}  // namespace

// `share` is the row's part of all the weight so far. True at the second and the third value.
bool Summary::Column::observe(double value, double weight, double share) {
  const double shifted = value - origin, gap = shifted - mean;
  mean += share * gap;
  squares += weight * (1 - share) * gap * gap;
  const double rounding = 1e-15 * std::fabs(value);
  if (values == 3 || std::fabs(shifted) <= rounding || std::fabs(shifted - other) <= rounding)
    return false;
  if (++values == 2) other = shifted;
  return true;
}

void Summary::Column::archive(Archive& archive, const std::string& name) {
  archive.number(name + ".origin", origin);
  archive.number(name + ".second_value", other);
  archive.number(name + ".mean", mean);
  archive.number(name + ".squares", squares, 0);
  archive.count(name + ".distinct", values, 3, 1);
}

void Summary::widen(Index dim) {
  columns_.resize(dim);
  list_unvaried();
}

// Only indicators are merged into one another, so their sum is taken as an indicator too.
void Summary::merge(const Merge& merge) {
  const Column from = columns_[merge.from];
  columns_[merge.from] = {.origin = options_.intercept ? merge.value : 0};
  if (merge.into != kNoFeature) {
    Column& into = columns_[merge.into];
    into.origin += from.origin;
    into.mean += from.mean;
    into.squares += from.squares;
    into.other = into.origin == 0 ? 1 : -1;
    into.values = 2;
  }
  list_unvaried();
}

void Summary::list_unvaried() {
  unvaried_.clear();
  for (Index j = 0; j < dim() && !options_.ridge; ++j) {
    if (!varied(j)) unvaried_.push_back(j);
  }
}

void Summary::discount(double factor) {
  discounted_weight_ *= factor;
  discounted_rows_ *= factor;
  rewards_.squares *= factor;
}

void Summary::keep_only(const Moments& left) {
  discounted_rows_ =
      discounted_weight_ > 0 ? discounted_rows_ * left.weight / discounted_weight_ : 0;
  discounted_weight_ = left.weight;
  rewards_.mean = left.mean + reward_origin() - rewards_.origin;
  rewards_.squares = left.squares;
}

bool Summary::observe(const double* features, double reward, double weight) {
  const bool first = rows_++ == 0;
  if (first) {
    rewards_.origin = reward;
    for (Index j = 0; j < dim() && options_.intercept; ++j) columns_[j].origin = features[j];
  }
  weight_ += weight;
  discounted_weight_ += weight;
  ++discounted_rows_;
  const double share = weight / weight_, squares_before = rewards_.squares;
  bool news = rewards_.observe(reward, weight, weight / discounted_weight_), new_values = false;
  for (Index j = 0; j < dim(); ++j) new_values |= columns_[j].observe(features[j], weight, share);
  if (options_.ridge) return first;
  newly_varied_.clear();
  if (new_values) {
    std::ranges::copy_if(unvaried_, std::back_inserter(newly_varied_),
                         [this](Index j) { return varied(j); });
    list_unvaried();
    news |= dim() < kManyFeatures;
  }
  ++recent_.rows;
  recent_.weight += weight;
  recent_.reward_squares += rewards_.squares - squares_before;
  if (!news && !renewal_due()) return false;
  recent_ = {};
  return true;
}

void Summary::replace_reward(double before, double after, double weight) {
  Moments all{discounted_weight_, rewards_.mean, rewards_.squares};
  all.replace(before - rewards_.origin, after - rewards_.origin, weight);
  rewards_.observe(after, 0, 0);
  rewards_.mean = all.mean;
  rewards_.squares = all.squares;
}

bool Summary::renewal_due() const {
  // A renewal costs as much as dim/8 rounds or so, which spaces the early ones when dim is large.
  if (recent_.rows < std::min(rows_ - recent_.rows, dim() / 8)) return false;
  // Where rows are discounted the prior would otherwise be renewed for ever at its early pace.
  const double share =
      options_.discount < 1 && rows_ > 2 * discounted_rows_ ? 3 * kNewShare : kNewShare;
  return recent_.weight >= share * discounted_weight_ ||
         recent_.reward_squares > 2 * share * rewards_.squares;
}

double Summary::squared_range(Index feature) const {
  const Column& column = columns_[feature];
  const double about = options_.intercept ? 0 : column.mean;
  const double spread = 4 * (column.squares / weight_ + about * about);
  return std::max(column.values == 2 ? column.other * column.other : spread,
                  kSmallestScale * kSmallestScale);
}

PriorLoss Summary::intercept_prior(double variance) const {
  PriorLoss prior;
  prior.widen(stride());
  if (!options_.intercept) return prior;
  prior.diagonal[0] = 0;
  prior.centre[0] = 1;
  for (Index j = 0; j < dim(); ++j) {
    prior.centre[j + 1] = options_.ridge ? -columns_[j].origin : columns_[j].mean;
  }
  prior.precision = options_.ridge.value_or(1 / variance);
  if (options_.ridge) {
    prior.level = -reward_origin();
  } else if (options_.quadratic()) {
    prior.level = rewards_.mean;
  } else {
    prior.level =
        Expansion::at_mode(options_.family, reward_mean(), 0, discounted_weight_ * variance).point;
  }
  return prior;
}

double Summary::centre_rewards() {
  const double before = reward_origin(), origin = reward_mean();
  rewards_.mean -= origin - rewards_.origin;
  rewards_.origin = origin;
  rewards_.other = 0;
  return reward_origin() - before;
}

void Summary::to_row(const double* features, double* row) const {
  row[0] = options_.intercept;
  for (Index j = 0; j < dim(); ++j) row[j + 1] = features[j] - columns_[j].origin;
}

double Summary::reward_origin() const {
  return options_.intercept && options_.quadratic() ? rewards_.origin : 0;
}

void Summary::to_user_units(const Vector& theta, double* out) const {
  std::copy_n(theta.data() + 1, dim(), out);
  if (!options_.intercept) return;
  out[dim()] = theta[0] + reward_origin();
  for (Index j = 0; j < dim(); ++j) out[dim()] -= columns_[j].origin * out[j];
}

void Summary::scale_by_offer(const double* arms, Index count, double reach, double* theta) const {
  for (const Index j : unvaried_) {
    const double origin = rows_ == 0 && options_.intercept ? arms[j] : columns_[j].origin;
    double scale = 0;
    for (Index i = 0; i < count; ++i)
      scale = std::max(scale, std::fabs(arms[i * dim() + j] - origin));
    theta[j + 1] = scale > kSmallestScale ? reach * theta[j + 1] / scale : 0;
  }
}

void Summary::archive(Archive& archive) {
  archive.length("dim", columns_, "features.origin");
  Archive::require(dim() <= kHighestDim, "dim");
  for (Column& column : columns_) column.archive(archive, "features");
  rewards_.archive(archive, "rewards");
  archive.count("totals.rows", rows_);
  archive.number("totals.weight", weight_, 0);
  archive.number("totals.discounted_rows", discounted_rows_, 0);
  archive.number("totals.discounted_weight", discounted_weight_, 0);
  archive.count("since_prior.rows", recent_.rows);
  archive.number("since_prior.weight", recent_.weight, 0);
  archive.number("since_prior.reward_squares", recent_.reward_squares);
  list_unvaried();
}

}  // namespace lmcts::online::dense
