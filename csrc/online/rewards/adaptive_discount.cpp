#include "online/rewards/adaptive_discount.hpp"

#include <utility>

namespace lmcts::online {
namespace {

// The thresholds and shares below were chosen on the benchmark suite's tuning seeds, and on
// simulations of up to a million rare clicks, so that still and cyclic worlds lose least.

// Further actions share groups, which only weakens the tests.
constexpr std::size_t kMostGroups = 128;

// A forecast is high if it is this many typical errors above the mean of the recent ones.
constexpr double kHighForecast = 0.25, kRecentRows = 256;

// A run of sorted rewards is cut at this many mean block lengths, once that mean is known.
constexpr double kFewestBlockRows = 8, kLongBlock = 3, kBlocksToKnowLength = 8, kNearlyAll = 0.75;

// Windows are exponential. In a still world, m less the next longer window's m has
// (r − 1)²/(r·(r + 1)) times the variance of m, for the ratio r of their lengths.
constexpr double kShortestWindow = 16, kWindowRatio = 4, kSwingOfNoise = 0.45;

// The groups have moved apart: τ² is so many times v, and the log odds against a change that could
// have begun only once in the rows so far. A window of few rows needs more, being further from
// normal.
constexpr double kSpreadOfChange = 15, kLogOddsAgainst = 2.5, kFewRows = 64;

// The level has jumped: the same odds, and how many windows of rows must show what is usual. The
// last two windows' worth are left out of that.
constexpr double kLogOddsAgainstJump = 6, kWindowsOfHistory = 12, kRecentWindows = 2;

// The shortest window's swing for independent errors. It is below 1 since v errs high.
constexpr double kStillDispersion = 0.6;

// Errors that show no change: this many of the forecast's own standard deviations, this share of
// the variance of the level's clear swings, and this many of the noise's where the truth is curved.
constexpr double kForecastDoubt = 0.5, kShareOfSwing = 0.35, kClearSwing = 1.5, kCurvedMisfit = 0.2;

// Gaussian noise counts as at least this share of the rewards' variance. Without noise, the errors
// of a model that is still learning are small, but all of one sign.
constexpr double kLeastNoise = 0.1;

// After a change, the old rows weigh this share of the window's. All rows then fade as the
// change's age to this power, in steps, since a model pays for each factor that it applies.
constexpr double kKeptShare = 0.25, kFadingPower = 1.5, kFadingStep = 0.9;

}  // namespace

void AdaptiveDiscount::Score::add(const Score& more) {
  gradient += more.gradient;
  information += more.information;
  variance += more.variance;
  squares += more.squares;
  bias += more.bias;
}

void AdaptiveDiscount::Score::fade(double factor) {
  if (information < 1e-100) *this = {};  // Before its square underflows.
  gradient *= factor;
  information *= factor;
  variance *= factor * factor;
  squares *= factor * factor;
  bias *= factor;
}

// Measured against its own square, no single large reward can pass a test. Half the information is
// the variance in a steady stream of rows, and makes a group that gets no more of them fade away.
double AdaptiveDiscount::Score::variance_of_mean(double noise) const {
  const double expected = noise * std::max(variance, information / 2);
  return (std::max(expected, squares) + bias * bias) / information / information;
}

double AdaptiveDiscount::observe(const Outcome& row) {
  const double slope = with_family(row.family, [&]<class F>(F) { return F::variance(row.mean); });
  const double inflation = 1 + row.weight * slope * row.predictor_variance;
  const double precision = row.weight / inflation, error = row.reward - row.mean;
  const double gradient = precision * error, information = precision * slope;
  const double noise = facts(row.family).quadratic() ? usual_error_ : 1;
  const double doubt = kForecastDoubt * std::sqrt(noise * std::max(0.0, row.predictor_variance));
  // Sums of squares of larger numbers could overflow.
  const double size = std::fabs(gradient) + std::fabs(error) + information * (1 + doubt);
  if (!(information > 0 && size < 1e150)) return 1;

  remembered_rows_ += 1;
  usual_forecast_ += (row.mean - usual_forecast_) / std::min(remembered_rows_, kRecentRows);
  usual_error_ += (error * error - usual_error_) / std::min(remembered_rows_, kRecentRows);
  const bool high = row.mean > usual_forecast_ + kHighForecast * std::sqrt(usual_error_);
  const std::size_t place = (2 * row.action + high) % kMostGroups;
  if (place >= groups_.size()) groups_.resize(place + 1);
  Group& group = groups_[place];
  group.block.add({gradient, information, information, gradient * gradient, information * doubt});
  group.leverage += 1 - 1 / inflation;
  group.absolute_gradient += std::fabs(gradient);

  if (change_age_ > 0) unapplied_factor_ *= 1 - kFadingPower / ++change_age_;
  double factor = unapplied_factor_ < kFadingStep ? std::exchange(unapplied_factor_, 1) : 1;
  if (block_ends(row.reward, error)) {
    const Change change = find_change(row, close_block());
    const double kept = kKeptShare * change.rows / remembered_rows_;
    if (kept > 0 && kept < kChangeFactor) {
      factor *= kept;
      groups_.clear();
      for (Window& window : windows_) window.rows = 0;
      // After a rise of the level, no action has been given up that might recover.
      if (!change.is_rise) change_age_ = change.rows;
    }
  }
  remembered_rows_ *= factor;
  return factor;
}

// The order of the rows within a block is no evidence, and a run of rewards that only rise or only
// fall stays in one block. So rows that come sorted by reward are judged a whole batch at a time.
// A run that is far longer than the usual block is cut if it is nearly all one action's, since that
// is how a failure looks. Where all actions earn the same, it is sorting or broken tracking.
bool AdaptiveDiscount::block_ends(double reward, double error) {
  if (block_rows_++ > 0) {
    rose_ |= reward > last_high_;
    fell_ |= reward < last_low_;
  }
  const double step = std::ldexp(1.0, std::max(std::ilogb(error), -1000) - 4);
  const double rounded = reward - std::remainder(reward, step);
  last_low_ = rounded - step;
  last_high_ = rounded + step;
  if (rose_ && fell_) return block_rows_ >= kFewestBlockRows;
  if (blocks_ < kBlocksToKnowLength || block_rows_ <= kLongBlock * closed_rows_ / blocks_)
    return false;
  double total = 0, most = 0, of_action = 0;
  for (std::size_t place = 0; place < groups_.size(); ++place) {
    const double information = groups_[place].block.information;
    total += information;
    of_action = information + (place % 2 == 1 ? of_action : 0);
    most = std::max(most, of_action);
  }
  return most > kNearlyAll * total;
}

// Returns the block's length. Its rows count as if they had come evenly over that time.
double AdaptiveDiscount::close_block() {
  const double rows = std::exchange(block_rows_, 0);
  for (Group& group : groups_) {
    // Sorted rows drag the forecasts after them, by the block's leverage times their errors.
    group.block.bias += std::min(1.0, group.leverage) * group.absolute_gradient / 2;
  }
  double length = kShortestWindow;
  for (int j = 0; j < kWindows; ++j, length *= kWindowRatio) {
    const double kept = std::exp(-rows / length), share = (1 - kept) * length / rows;
    windows_[j].rows = kept * windows_[j].rows + share * rows;
    for (Group& group : groups_) {
      Score block = group.block;
      block.fade(share);
      group.windows[j].fade(kept);
      group.windows[j].add(block);
    }
  }
  for (Group& group : groups_) {
    group.block = {};
    group.leverage = group.absolute_gradient = 0;
  }
  blocks_ += 1;
  closed_rows_ += rows;
  rose_ = fell_ = false;
  return rows;
}

AdaptiveDiscount::Change AdaptiveDiscount::find_change(const Outcome& latest, double new_rows) {
  std::array<Score, kWindows> levels;
  for (const Group& group : groups_) {
    for (int j = 0; j < kWindows; ++j) levels[j].add(group.windows[j]);
  }
  const double least = facts(latest.family).quadratic() ? kLeastNoise * latest.reward_variance : 1;
  const double noise = std::max(least, levels.back().squares / levels.back().variance);
  // Errors that are correlated, as when rows are sent twice, are worth less as evidence.
  const double correlation =
      std::max(1.0, windows_[0].swing_squares / closed_rows_ / kStillDispersion);
  Change change;
  double swing = 0;  // The variance of the level's usual moves, in the windows shorter than j.
  double length = kShortestWindow;
  for (int j = 0; j < kWindows && levels[j].information > 0; ++j, length *= kWindowRatio) {
    Window& window = windows_[j];
    const double m = levels[j].mean(), v = levels[j].variance_of_mean(noise);
    const double gap = m - levels[std::min(j + 1, kWindows - 1)].mean();
    if (!std::isfinite((m * m + gap * gap) / v)) break;
    window.level_squares += new_rows * m * m / v;
    const double kept = std::exp(-new_rows / (kRecentWindows * length));
    window.recent_squares = kept * window.recent_squares + new_rows * m * m / v;
    window.recent_rows = kept * window.recent_rows + new_rows;
    window.swing_squares += new_rows * gap * gap / (kSwingOfNoise * v);
    // Actions were learned at different times, so a level that swings sets their errors apart.
    const double row_variance = noise * window.rows / levels[j].information;
    const double misfit = kCurvedMisfit * latest.curvedness;
    const double allowance = kShareOfSwing * swing + misfit * misfit * row_variance;
    swing = std::max(swing, (window.swing_squares / closed_rows_ - kClearSwing) * v);

    if (change.rows > 0) continue;

    const double history = closed_rows_ / window.rows;
    const double evidence =
        log_bayes_factor(j, noise, allowance, kSpreadOfChange * (v + allowance));
    const bool apart =
        evidence / correlation > kLogOddsAgainst + std::log(history) + kFewRows / window.rows;
    const double dispersion =
        (window.level_squares - window.recent_squares) / (closed_rows_ - window.recent_rows);
    const double z_squared = m * m / (std::fmax(correlation, dispersion) * v + allowance);
    const bool jumped =
        history > kWindowsOfHistory && z_squared / 2 > kLogOddsAgainstJump + std::log(history);
    if (apart || jumped) change = {window.rows, !apart && m > 0};
  }
  return change;
}

// A model that is still learning is too timid: its high forecasts fall short, and its low ones
// overshoot. Forgetting would make that worse. So such an error counts only as far as it exceeds
// that of the rows before the window.
std::vector<double> AdaptiveDiscount::unexplained_errors(int window) const {
  const auto before = [&](const Group& group) {
    const Score &all = group.windows.back(), &recent = group.windows[window];
    return Score{all.gradient - recent.gradient, all.information - recent.information};
  };
  Score level, earlier_level;
  for (const Group& group : groups_) {
    level.add(group.windows[window]);
    earlier_level.add(before(group));
  }
  std::vector<double> errors(groups_.size());
  for (std::size_t place = 0; place < groups_.size(); ++place) {
    const Score &score = groups_[place].windows[window], earlier = before(groups_[place]);
    if (!(score.information > 0)) continue;
    const double side = place % 2 == 1 ? 1 : -1;
    const double timidity = std::max(0.0, side * (score.mean() - level.mean()));
    const double usual =
        earlier.information > 0 ? side * (earlier.mean() - earlier_level.mean()) : timidity;
    errors[place] = score.mean() - side * std::clamp(usual, 0.0, timidity);
  }
  return errors;
}

// Each likelihood is the restricted one, with the level integrated out under a flat prior.
double AdaptiveDiscount::log_bayes_factor(int window, double noise, double allowance,
                                          double spread) const {
  const std::vector<double> errors = unexplained_errors(window);
  const auto log_likelihood = [&](double added_variance) {
    double total = 0, sum = 0, squares = 0, logs = 0;
    for (std::size_t place = 0; place < groups_.size(); ++place) {
      const Score& score = groups_[place].windows[window];
      if (!(score.information > 0)) continue;
      const double m = errors[place],
                   precision = 1 / (score.variance_of_mean(noise) + added_variance);
      total += precision;
      sum += precision * m;
      squares += precision * m * m;
      logs += std::log(precision);
    }
    return (logs - std::log(total) - (squares - sum * sum / total)) / 2;
  };
  return log_likelihood(allowance + spread) - log_likelihood(allowance);
}

void AdaptiveDiscount::archive(Archive& archive) {
  if (!archive.optional("change.blocks", remembered_rows_ > 0)) return;
  const auto archive_score = [&](Score& score) {
    archive.number("change.gradient", score.gradient);
    archive.number("change.information", score.information, 0);
    archive.number("change.variance", score.variance, 0);
    archive.number("change.squares", score.squares, 0);
    archive.number("change.bias", score.bias, 0);
  };
  archive.length("change.groups", groups_, "change.leverage");
  for (Group& group : groups_) {
    archive.number("change.leverage", group.leverage, 0);
    archive.number("change.absolute_gradient", group.absolute_gradient, 0);
    archive_score(group.block);
    for (Score& window : group.windows) archive_score(window);
  }
  archive.each("change.window_rows", windows_, &Window::rows, 0);
  archive.each("change.level_squares", windows_, &Window::level_squares, 0);
  archive.each("change.recent_squares", windows_, &Window::recent_squares, 0);
  archive.each("change.recent_rows", windows_, &Window::recent_rows, 0);
  archive.each("change.swing_squares", windows_, &Window::swing_squares, 0);
  archive.number("change.usual_forecast", usual_forecast_);
  archive.number("change.usual_error", usual_error_, 0);
  archive.number("change.last_low", last_low_);
  archive.number("change.last_high", last_high_);
  archive.count("change.rose", rose_, 1);
  archive.count("change.fell", fell_, 1);
  archive.number("change.block_rows", block_rows_, 0);
  archive.number("change.blocks", blocks_, 0);
  archive.number("change.closed_rows", closed_rows_, 0);
  archive.number("change.remembered_rows", remembered_rows_, 0);
  archive.number("change.age", change_age_, 0);
  archive.number("change.unapplied_factor", unapplied_factor_, 0);
}

}  // namespace lmcts::online
