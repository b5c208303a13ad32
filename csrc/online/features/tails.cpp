#include "online/features/tails.hpp"

#include <bit>

namespace lmcts::online {
namespace {

// A run of this many outliers is a change in the column, and enters the sample.
constexpr Index kLongRun = 4;

// The core leaves out this share of the sample at each end.
constexpr double kTrimmed = 0.1;

// Among so few distinct values, one that is common is no outlier unless it is this many spreads
// out.
constexpr Index kFewValues = 8;
constexpr double kFarSpreads = 200;

// A restart loses what was learned of the column. While it has few rows that is worth it for a
// value a little beyond the bounds, and later only for one that is far out.
constexpr Index kYoungRows = 64;
constexpr double kYoungSpreads = 1.5, kOldSpreads = 50;

// `outermost` holds `count` values so far, or is full.
template <class Further>
void keep_outermost(std::array<double, 4>& outermost, Index count, double value, Further further) {
  Index place = std::min<Index>(count, std::ssize(outermost));
  for (; place > 0 && further(value, outermost[place - 1]); --place) {
    if (place < std::ssize(outermost)) outermost[place] = outermost[place - 1];
  }
  if (place < std::ssize(outermost)) outermost[place] = value;
}

}  // namespace

void Tails::calibrate(const std::vector<double>& values, std::size_t first, std::size_t stride) {
  std::vector<double> own;
  for (std::size_t at = first; at < values.size(); at += stride) own.push_back(values[at]);
  quantiser_.calibrate(std::move(own));
}

// Where the step falls so far that the earlier values are mostly rounding error, they are dropped.
double Tails::round_and_adapt(double exact) {
  const bool is_ordinary = is_full() && low_ <= exact && exact <= high_;
  if (is_ordinary && quantiser_.fits(core_.first, core_.second)) return rounded(exact);
  const Quantiser::Rounded previous = quantiser_.last();
  const bool constant =
      sample_.size() == 1 && quantiser_.rows() == kConstantRows && rounded(exact) != exact;
  if (constant || (!is_ordinary && quantiser_.collides(exact))) {
    quantiser_.refine();
    if (!is_full()) forget(previous.value);
  } else {
    quantiser_.follow(exact, core_.first, core_.second);
  }
  const double value = quantiser_.observe(exact);
  const double width = std::max({value, previous.value, core_.second}) -
                       std::min({value, previous.value, core_.first});
  if (rows_ <= kYoungRows && 8 * quantiser_.last().step <= previous.step &&
      width < 2 * previous.step) {
    const Quantiser adapted = quantiser_;
    *this = {};
    quantiser_ = adapted;
    needs_restart_ = true;
  }
  return value;
}

double Tails::observe(double exact) {
  const double value = round_and_adapt(exact);
  const double passed = winsorised(value);
  lowest_passed_ = rows_ == 0 ? passed : std::min(lowest_passed_, passed);
  highest_passed_ = rows_ == 0 ? passed : std::max(highest_passed_, passed);
  run_ = passed == value ? 0 : run_ + 1;
  if (run_ == 0) {
    keep_outermost(lowest_plain_, plain_rows_, value, std::less());
    keep_outermost(highest_plain_, plain_rows_++, value, std::greater());
  }
  ++rows_;
  const bool full = is_full();
  const std::uint64_t random = mix(rows_);
  if (full && run_ < kLongRun && (random >> 11) * 0x1p-53 * rows_ >= kSampleSize) return value;

  auto place = std::ranges::lower_bound(sample_, value, {}, &Value::value);
  if (place != sample_.end() && place->value == value) {
    ++place->count;
    if (run_ == 0 && !std::has_single_bit<std::uint64_t>(rows_)) return value;
  } else {
    sample_.insert(place, {value, 1});
    if (full) sample_.erase(sample_.begin() + random % (kSampleSize + 1));
  }
  place_fences();
  return value;
}

void Tails::forget(double value) {
  std::erase_if(sample_, [=](Value each) { return each.value == value; });
}

// Until the sample is full its counts are exact, and a value weighs as the root of its count.
std::pair<double, double> Tails::trimmed_range() const {
  const Index size = std::ssize(sample_);
  const auto at = [this](Index i) { return sample_[i].value; };
  const auto weight = [&](Index i) {
    return size == kSampleSize ? 1 : std::sqrt(sample_[i].count);
  };
  double total = 0;
  for (Index i = 0; i < size; ++i) total += weight(i);
  Index first = 0, last = size - 1;
  const auto low_gap = [&] { return at(first + 1) - at(first); };
  const auto high_gap = [&] { return at(last) - at(last - 1); };
  for (double below = kTrimmed * total, above = below; last - first > 1;) {
    const bool low = weight(first) <= below, high = weight(last) <= above;
    if (!low && !high) break;
    if (low && (!high || low_gap() > high_gap())) {
      below -= weight(first++);
    } else {
      above -= weight(last--);
    }
  }
  // One more value may go, if it lies further from the rest than they lie apart.
  if (last - first > 1) {
    const bool low = low_gap() > high_gap();
    const double gap = low ? low_gap() : high_gap(), rest = at(last) - at(first) - gap;
    const bool common =
        size <= kFewValues && rows_ >= 4 * size && sample_[low ? first : last].count > 1;
    if (gap > (common ? kFarSpreads : 1) * rest) return {at(first + low), at(last - !low)};
  }
  return {at(first), at(last)};
}

void Tails::place_fences() {
  const auto [low, high] = core_ = trimmed_range();
  if (sample_.size() < 2) {
    low_ = usual_low_ = -kInfinity;
    high_ = usual_high_ = kInfinity;
    return;
  }
  // For normal values the fences settle at 3.8 standard deviations, and the bounds at 6.4. They
  // start wider, since a few rows may lie close together by chance.
  const double rows = rows_;
  reach_ = (high - low) * (1 + 8 / rows + 100 / (rows * rows));
  low_ = usual_low_ = low - reach_;
  high_ = usual_high_ = high + reach_;
  if (plain_rows_ >= std::ssize(lowest_plain_)) {
    low_ = std::min(low_, lowest_plain_.back());
    high_ = std::max(high_, highest_plain_.back());
  }
  const double allowed = (rows_ <= kYoungRows ? kYoungSpreads : kOldSpreads) * reach_;
  needs_restart_ |= lowest_passed_ < low_ - allowed || highest_passed_ > high_ + allowed;
}

void Tails::exclude(double exact, bool influential) {
  if (sample_.size() > 2) forget(rounded(exact));
  core_ = trimmed_range();
  if (!influential && winsorised(exact) != exact) return;
  plain_rows_ = 0;
  place_fences();
  needs_restart_ = true;
}

double Tails::restart() {
  needs_restart_ = false;
  plain_rows_ = 0;
  double left = 0;
  for (const Value& each : sample_) left += each.count / 2;
  const auto median = std::find_if(sample_.begin(), sample_.end() - 1,
                                   [&](const Value& each) { return (left -= each.count) < 0; });
  return lowest_passed_ = highest_passed_ = winsorised(median->value);
}

void Tails::archive(Archive& archive) {
  archive.count("tails.rows", rows_);
  if (rows_ == 0) return;
  quantiser_.archive(archive);
  archive.length("tails.sample_size", sample_, "tails.sample");
  archive.each("tails.sample", sample_, &Value::value);
  archive.each("tails.sample_counts", sample_, &Value::count, 1);
  const bool rising = std::ranges::is_sorted(sample_, {}, &Value::value);
  Archive::require(rising && !sample_.empty() && std::ssize(sample_) <= kSampleSize,
                   "tails.sample");
  if (archive.optional("tails.core")) {
    archive.number("tails.core", core_.first);
    archive.number("tails.core", core_.second, core_.first);
  } else {
    core_ = trimmed_range();
  }
  archive.count("tails.needs_restart", needs_restart_, 1);
  archive.count("tails.run", run_);
  archive.number("tails.lowest_passed", lowest_passed_);
  archive.number("tails.highest_passed", highest_passed_);
  archive.count("tails.plain_rows", plain_rows_);
  archive.values("tails.lowest_plain", lowest_plain_.data(), std::ssize(lowest_plain_));
  archive.values("tails.highest_plain", highest_plain_.data(), std::ssize(highest_plain_));
  if (sample_.size() < 2) return;
  archive.number("tails.low_fence", low_);
  archive.number("tails.high_fence", high_, low_);
  archive.number("tails.usual_low", usual_low_);
  archive.number("tails.usual_high", usual_high_, usual_low_);
  archive.number("tails.reach", reach_, 0);
}

}  // namespace lmcts::online
