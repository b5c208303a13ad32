#include "online/forest/tree.hpp"

#include <numeric>

#include "online/forest/splitter.hpp"

namespace lmcts::online::forest {
namespace {

// A node with more rows than this is split, as far as nodes × actions stays within kMostCells.
constexpr Index kLeafRows = 6, kMostCells = 1 << 16;

// A region holds one in this many rows at least, and at least this many.
constexpr Index kRegions = 24;

}  // namespace

bool Tree::splits_on(Index feature) const {
  return std::ranges::any_of(
      nodes_, [&](const Node& node) { return node.children != 0 && node.feature == feature; });
}

void Tree::grow(Sample& sample, int index, Index actions, const Units& units, Stream& stream) {
  units_ = units;
  stride_ = round_up(actions, kActionBlock);
  const Words seed = stream.words();
  Splitter splitter(sample, index, actions, units,
                    std::uint64_t{seed.word[0]} << 32 | seed.word[1]);
  std::vector<std::int32_t> rows(sample.size()), spare(rows.size());
  for (Index i = 0; i < sample.size(); ++i) {
    const Index place = splitter.below(i + 1);
    rows[i] = rows[place];
    rows[place] = static_cast<std::int32_t>(i);
    const std::uint32_t shapes = splitter.random() & 1;
    sample[i].shaped = (sample[i].shaped & ~(1u << index)) | shapes << index;
  }

  struct Extent {
    Index first, last;
    int level;
  };
  const Index most_nodes = kMostCells / stride_;
  const Index leaf_rows = std::max<Index>(kLeafRows, 4 * sample.size() / most_nodes);
  const Index region_rows = std::max<Index>(kRegions, sample.size() / kRegions);
  std::vector<Extent> extents{{0, sample.size(), 1}};
  nodes_.assign(1, {});
  for (Index at = 0; at < std::ssize(nodes_) && std::ssize(nodes_) + 2 <= most_nodes; ++at) {
    const auto [first, last, level] = extents[at];
    if (last - first <= leaf_rows || level == kMostLevels) continue;
    const auto split = splitter.best(std::span(rows).subspan(first, last - first));
    if (!split) continue;
    // A stable partition, so that each side's rows stay in random order.
    Index left = first, right = 0;
    for (Index k = first; k < last; ++k) {
      const std::int32_t i = rows[k];
      const bool goes_right = sample.row(i)[split->feature] > split->threshold;
      rows[left] = spare[right] = i;
      left += !goes_right;
      right += goes_right;
    }
    std::copy_n(spare.begin(), right, rows.begin() + left);
    nodes_[at] = {split->threshold, static_cast<std::uint16_t>(split->feature), nodes_[at].large,
                  static_cast<std::int32_t>(nodes_.size())};
    nodes_.push_back({.large = left - first >= region_rows});
    nodes_.push_back({.large = right >= region_rows});
    extents.push_back({first, left, level + 1});
    extents.push_back({left, last, level + 1});
  }

  const Index cells = kTotals * stride_;
  totals_.assign(nodes_.size() * cells, 0);
  for (Index at = std::ssize(nodes_) - 1; at >= 0; --at) {
    if (const Index child = nodes_[at].children) {
      std::transform(totals(child), totals(child) + cells, totals(child + 1), &totals_[at * cells],
                     std::plus());
    } else {
      for (Index k = extents[at].first; k < extents[at].last; ++k)
        count(at, sample[rows[k]], index);
    }
  }
}

void Tree::count(Index node, const Sample::Entry& entry, int index) {
  float* cell = &totals_[node * kTotals * stride_ + entry.action];
  cell[kWeight * stride_] += entry.weight;
  cell[kReward * stride_] += entry.weight * units_.of(entry.reward);
  cell[kResidual * stride_] += entry.weight * entry.residuals[index];
}

void Tree::add(const float* row, const Sample::Entry& entry, int index) {
  const Path found = path(row);
  for (int level = 0; level < found.length; ++level) count(found.nodes[level], entry, index);
}

void Tree::widen(Index actions) {
  const Index stride = round_up(actions, kActionBlock), lines = std::ssize(nodes_) * kTotals;
  if (std::ssize(nodes_) * stride > 2 * kMostCells) return void(*this = {});
  if (stride <= stride_) return;
  std::vector<float> wider(lines * stride);
  for (Index line = 0; line < lines; ++line) {
    std::copy_n(&totals_[line * stride_], stride_, &wider[line * stride]);
  }
  totals_ = std::move(wider);
  stride_ = stride;
}

void Tree::drop_action(Index action, Index last) {
  for (Index first = 0; first < std::ssize(totals_); first += stride_) {
    totals_[first + action] = totals_[first + last];
    totals_[first + last] = 0;
  }
}

void Tree::archive(Archive& archive, Index width, Index actions) {
  archive.length("tree.nodes", nodes_, "tree.children");
  if (empty()) return;
  archive.number("tree.reward_centre", units_.centre);
  archive.number("tree.reward_unit", units_.size, std::numeric_limits<double>::min());
  archive.each("tree.feature", nodes_, &Node::feature, 0, width - 1);
  archive.each("tree.large", nodes_, &Node::large);
  archive.each("tree.threshold", nodes_, &Node::threshold);
  archive.each("tree.children", nodes_, &Node::children, 0,
               std::max<Index>(0, std::ssize(nodes_) - 2));
  const Index lines = std::ssize(nodes_) * kTotals;
  if (archive.restoring()) {
    archive.expect<float>("tree.totals", lines * actions);
    stride_ = round_up(actions, kActionBlock);
    totals_.assign(lines * stride_, 0);
  }
  for (Index line = 0; line < lines; ++line) {
    archive.values("tree.totals", &totals_[line * stride_], actions);
  }
}

}  // namespace lmcts::online::forest
