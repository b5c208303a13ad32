#include "online/policy/policy.hpp"

#include <numeric>

#include "online/policy/forced_plays.hpp"

namespace lmcts::online {
namespace {

// Draws are made so many at a time, or fewer where their scores would not stay in the cache.
constexpr Index kWidestVote = 128, kScoresAtOnce = 1 << 17;

void require_finite(bool finite) {
  if (!finite) throw Divergence("the model's scores are not finite; scale the features down");
}

Index best_of(const Vector& scores, Stream& stream) {
  const double highest = std::ranges::max(scores);
  const Index ties = std::ranges::count(scores, highest);
  Index passed = ties > 1 ? stream.below(ties) : 0;
  return std::ranges::find_if(scores, [&](double s) { return s == highest && passed-- == 0; }) -
         scores.begin();
}

void best_few_of(const Vector& scores, Index k, Stream& stream, Index* out) {
  const Words random = stream.words();
  const auto better = [&](Index a, Index b) {
    if (scores[a] != scores[b]) return scores[a] > scores[b];
    return philox(random.word[0], a, 0, 0).word[0] > philox(random.word[0], b, 0, 0).word[0];
  };
  std::vector<Index> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  std::partial_sort(order.begin(), order.begin() + k, order.end(), better);
  std::copy_n(order.begin(), k, out);
}

// Mixes the chances of the open actions with a uniform floor, and draws one of them.
Index draw_with_floor(double* chances, std::span<const Index> open, double floor, Stream& stream) {
  const Words random = stream.words();
  double left = (random.word[2] + random.word[3] * 0x1p-32) * 0x1p-32;
  Index drawn = open[0];
  for (const Index a : open) {
    chances[a] = std::min(1.0, (1 - floor) * chances[a] + floor / std::ssize(open));
    if (left >= 0 && chances[a] > 0) drawn = a;
    left -= chances[a];
  }
  return drawn;
}

}  // namespace

void Policy::draw_once(const Scores& scores, bool as_rewards, Stream& stream) {
  const Index count = scores.size(), own = std::ssize(scores.sd);
  const double width = std::sqrt(scores.temperature);
  const Index normals = scores.shared_noises + own + std::ssize(scores.shift_sd);
  const float* epsilon = normals > 0 ? stream.normals(1, padded(normals)) : nullptr;
  const float *eta = epsilon + scores.shared_noises, *zeta = eta + own;
  drawn_ = scores.mean;
  for (Index a = 0; a < own; ++a) drawn_[a] += width * scores.sd[a] * eta[a];
  for (Index a = 0; a < std::ssize(scores.loading_ends); ++a) {
    for (const auto [noise, size] : scores.loadings_of(a))
      drawn_[a] += width * size * epsilon[noise];
  }
  if (scores.draw_shared) {
    shared_.reshape(2 * kBlock, count);
    scores.draw_shared(1, shared_);
    for (Index a = 0; a < count; ++a) drawn_[a] += shared_[a][0];
  }
  for (Index a = 0; (as_rewards || !scores.shift.empty()) && a < count; ++a) {
    drawn_[a] = scores.score_at(a, drawn_[a]);
  }
  for (Index a = 0; a < std::ssize(scores.shift_sd); ++a) {
    drawn_[a] += width * scores.shift_sd[a] * zeta[a];
  }
  require_finite(std::ranges::all_of(drawn_, [](double s) { return std::fabs(s) < kInfinity; }));
}

void Policy::rank(const Scores& scores, Index k, Stream& stream, Index* out) {
  draw_once(scores, false, stream);
  if (const auto forced = ForcedPlays(scores).draw(stream)) drawn_[*forced] = kInfinity;
  if (k == 1) {
    *out = best_of(drawn_, stream);
  } else {
    best_few_of(drawn_, k, stream, out);
  }
}

void Policy::sample_means(const Scores& scores, Index draws, Stream& stream, const Poll& poll,
                          double* out) {
  for (Index draw = 0; draw < draws; ++draw) {
    if (draw % 16 == 15) poll();
    draw_once(scores, true, stream);
    for (const double score : drawn_) *out++ = scores.reward_at(score);
  }
}

// Keeps the open actions that have a chance to win a draw.
void Policy::find_contenders(const Scores& scores) {
  contenders_ = open_;
  if (scores.draw_shared) return;
  double assured = -kInfinity;
  drawn_.resize(scores.size());
  for (const Index a : open_) {
    const auto [low, high] = scores.range(a, std::sqrt(scores.variance(a)));
    require_finite(std::isfinite(low + high));
    assured = std::max(assured, low);
    drawn_[a] = high;
  }
  std::erase_if(contenders_, [&](Index a) { return drawn_[a] < assured; });
}

// Row i of `votes_` becomes contender i's score in each draw. The second half of the draws has the
// first half's normals negated, which halves their cost and the votes' variance.
void Policy::draw_votes(const Scores& scores, Index draws, Stream& stream) {
  const Index half = padded(ceil_div(draws, 2)), count = std::ssize(contenders_);
  const Index own = scores.sd.empty() ? 0 : count, added = scores.shift_sd.empty() ? 0 : count;
  const double width = std::sqrt(scores.temperature);
  if (scores.draw_shared) {
    shared_.reshape(2 * half, scores.size());
    scores.draw_shared(draws, shared_);
  }
  const float* epsilon = stream.normals(scores.shared_noises + own + added, half);
  const float *eta = epsilon + scores.shared_noises * half, *zeta = eta + own * half;
  votes_.reshape(2 * half, count);
  for (Index i = 0; i < count; ++i) {
    const Index a = contenders_[i];
    double *first = votes_[i], *second = first + half;
    const auto add_normals = [&](double size, const float* normals) {
      for (Index j = 0; j < half; j += kWidth) {
        const Vec<double> noise = width * size * load_as<double>(normals + j);
        store(first + j, load(first + j) + noise);
        store(second + j, load(second + j) - noise);
      }
    };
    std::fill_n(first, 2 * half, scores.mean[a]);
    if (own) add_normals(scores.sd[a], eta + i * half);
    for (const auto [noise, size] : scores.loadings_of(a))
      add_normals(size, epsilon + noise * half);
    if (scores.draw_shared) add(1, shared_[a], first, 2 * half);
    if (scores.shift.empty()) continue;
    with_family(scores.family, [&]<class F>(F) {
      const double highest = scores.needs_link() ? Scores::kHighestPredictor : kInfinity;
      const double factor = scores.factor.empty() ? 1 : scores.factor[a];
      for (Index j = 0; j < 2 * half; j += kWidth) {
        const Vec<double> predictor = clamp_lanes<double>(load(first + j), -highest, highest);
        store(first + j, factor * F::mean(predictor) + scores.shift[a]);
      }
    });
    if (added) add_normals(scores.shift_sd[a], zeta + i * half);
  }
}

// Adds each contender's wins in the first `draws` columns of `votes_`. Those that tie share one.
void Policy::count_votes(Index draws, double* wins) const {
  const Index stride = votes_.stride();
  double highest[kWidestVote], share[kWidestVote] = {};
  std::copy_n(votes_[0], stride, highest);
  Vec<double> zero_if_finite{};
  for (Index i = 0; i < votes_.size(); ++i) {
    for (Index j = 0; j < stride; j += kWidth) {
      const Vec<double> score = load(votes_[i] + j), so_far = load(highest + j);
      const Vec<double> tied = load(share + j) + (score == so_far ? splat(1.0) : Vec<double>{});
      store(share + j, score > so_far ? splat(1.0) : tied);
      store(highest + j, score > so_far ? score : so_far);
      zero_if_finite = same_bits<Vec<double>>(same_bits<Vec<std::uint64_t>>(zero_if_finite) |
                                              same_bits<Vec<std::uint64_t>>(score - score));
    }
  }
  require_finite(sum(zero_if_finite) == 0);
  for (Index j = 0; j < stride; ++j) share[j] = (j < draws) / share[j];
  for (Index i = 0; i < votes_.size(); ++i) {
    Vec<double> won{};
    for (Index j = 0; j < stride; j += kWidth) {
      won += load(votes_[i] + j) == load(highest + j) ? load(share + j) : Vec<double>{};
    }
    wins[contenders_[i]] += sum(won);
  }
}

void Policy::decide(const Scores& scores, Index k, Index draws, double floor, Stream& stream,
                    const Poll& poll, Index* chosen, double* chances) {
  const Index count = scores.size();
  open_.resize(count);
  std::iota(open_.begin(), open_.end(), 0);
  for (Index slot = 0; slot < k; ++slot, chances += count) {
    std::fill_n(chances, count, 0.0);
    find_contenders(scores);
    const Index fitting = kScoresAtOnce / (std::ssize(contenders_) + scores.shared_noises);
    const Index widest = std::clamp(fitting / (2 * kBlock) * (2 * kBlock), 2 * kBlock, kWidestVote);
    if (contenders_.size() == 1) chances[contenders_[0]] = draws;
    for (Index left = draws; left > 0 && contenders_.size() > 1; left -= widest) {
      if (left < draws || slot > 0) poll();
      draw_votes(scores, std::min(left, widest), stream);
      count_votes(left, chances);
    }
    for (const Index a : contenders_) chances[a] /= draws;
    if (slot == 0) ForcedPlays(scores).mix_into(chances);
    chosen[slot] = draw_with_floor(chances, open_, floor, stream);
    std::erase(open_, chosen[slot]);
  }
}

}  // namespace lmcts::online
