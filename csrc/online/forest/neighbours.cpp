#include "online/forest/neighbours.hpp"

namespace lmcts::online::forest {
namespace {

// A typical change in a feature, about two standard deviations, is this many steps of its byte.
constexpr double kStepsPerRange = 64;

using Distances = Vec<std::int64_t>;
constexpr Index kRowsInVector = kLanes<std::int64_t>;

// For each run of eight bytes, the sum of their absolute differences from `query`'s.
LMCTS_INLINE Distances distances(const std::uint8_t* codes, const std::uint8_t* query) {
  std::uint64_t run;
  std::memcpy(&run, query, sizeof run);
#if defined(__AVX2__)
  return same_bits<Distances>(
      _mm256_sad_epu8(same_bits<__m256i>(load(codes)), same_bits<__m256i>(splat(run))));
#elif defined(__SSE2__)
  return same_bits<Distances>(
      _mm_sad_epu8(same_bits<__m128i>(load(codes)), same_bits<__m128i>(splat(run))));
#else
  Distances total{};
  for (int i = 0; i < kVectorBytes; ++i) total[i / 8] += std::abs(codes[i] - query[i % 8]);
  return total;
#endif
}

LMCTS_INLINE bool any_negative(Distances values) {
#if defined(__AVX2__)
  return _mm256_movemask_pd(same_bits<__m256d>(values)) != 0;
#else
  return (values[0] | values[1]) < 0;
#endif
}

}  // namespace

void Neighbours::refresh(const Sample& sample) {
  const Index dim = sample.width() - 1;
  centres_.resize(dim);
  factors_.resize(dim);
  spacing_ = std::max<Index>(1, ceil_div(sample.size() * runs() * kRun, kMostBytes));
  const float* first = sample.row(0) + 1;
  Vector sums(dim), squares(dim), lowest(dim), highest(dim);  // Measured from the first row.
  for (Index place = 0; place < sample.size(); place += spacing_) {
    const float* row = sample.row(place) + 1;
    for (Index j = 0; j < dim; ++j) {
      const double value = double{row[j]} - first[j];
      sums[j] += value;
      squares[j] += value * value;
      lowest[j] = value < lowest[j] ? value : lowest[j];
      highest[j] = value > highest[j] ? value : highest[j];
    }
  }
  const double count = ceil_div(sample.size(), spacing_);
  for (Index j = 0; j < dim; ++j) {
    const double mean = sums[j] / count, variance = squares[j] / count - mean * mean;
    // Only a feature of two values reaches this bound on its variance (Bhatia and Davis).
    const bool two_values = variance > 0.999 * (highest[j] - mean) * (mean - lowest[j]);
    const double range = two_values ? highest[j] - lowest[j] : 2 * std::sqrt(variance);
    centres_[j] = moderate(first[j] + mean, 1e30);
    factors_[j] = range > 0 ? moderate(kStepsPerRange / range, 1e30) : 0;
  }
  recode(sample);
}

void Neighbours::recode(const Sample& sample) {
  count_ = 0;
  codes_.clear();
  for (Index place = 0; place < sample.size(); place += spacing_) update(sample, place);
}

void Neighbours::code(const float* row, std::uint8_t* out, Index run_stride) const {
  for (Index j = 0; j < std::ssize(centres_); ++j) {
    const float steps = (row[j + 1] - centres_[j]) * factors_[j];
    out[j / kRun * run_stride + j % kRun] =
        static_cast<std::uint8_t>(std::clamp(steps + 128.5f, 0.f, 255.f));
  }
}

void Neighbours::update(const Sample& sample, Index place) {
  if (centres_.empty() || place % spacing_ != 0) return;
  const Index i = place / spacing_, block = runs() * kRun * kAbreast;
  count_ = std::max(count_, i + 1);
  codes_.resize(ceil_div(count_, kAbreast) * block);
  code(sample.row(place), &codes_[i / kAbreast * block + i % kAbreast * kRun], kRun * kAbreast);
}

std::span<const Index> Neighbours::nearest(const float* row, Index left_out) {
  const Index runs = this->runs();
  query_.assign(runs * kRun, 0);
  code(row, query_.data(), kRun);
  // Each is a distance and then a place, in one number, so that the earlier of two equals wins.
  constexpr int kPlaceBits = 20;
  found_.clear();
  Distances bound = splat<std::int64_t>(INT32_MAX);
  const std::uint8_t *block = codes_.data(), *query = query_.data();
  for (Index first = 0; first < count_; first += kAbreast, block += runs * kRun * kAbreast) {
    for (Index part = 0; part < kAbreast; part += kRowsInVector) {
      Distances total{};
      for (Index run = 0; run < runs; ++run) {
        total += distances(block + (run * kAbreast + part) * kRun, query + run * kRun);
      }
      if (!any_negative(total - bound)) [[likely]]
        continue;
      for (Index lane = 0; lane < kRowsInVector; ++lane) {
        const Index i = first + part + lane, entry = total[lane] << kPlaceBits | i * spacing_;
        if (total[lane] >= bound[0] || i >= count_ || i * spacing_ == left_out) continue;
        if (std::ssize(found_) < kNearest) found_.push_back(entry);
        auto at = found_.end() - 1;
        for (; at != found_.begin() && at[-1] > entry; --at) *at = at[-1];
        *at = entry;
        if (std::ssize(found_) == kNearest) bound = splat(found_.back() >> kPlaceBits);
      }
    }
  }
  for (Index& entry : found_) entry &= (1 << kPlaceBits) - 1;
  return found_;
}

void Neighbours::archive(Archive& archive, const Sample& sample) {
  Index features = std::ssize(centres_);
  archive.count("neighbours.features", features, sample.width() - 1);
  archive.array("neighbours.centre", centres_, features);
  archive.array("neighbours.factor", factors_, features);
  archive.count("neighbours.spacing", spacing_, Sample::kMostRows, 1);
  if (!archive.restoring()) return;
  Archive::require(sample.size() <= Sample::kMostRows, "sample.rows");
  recode(sample);
}

}  // namespace lmcts::online::forest
