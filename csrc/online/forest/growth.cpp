#include "online/forest/growth.hpp"

namespace lmcts::online::forest {
namespace {

// A node with more rows than this is split, as far as the tree has room.
constexpr Index kLeafRows = 6;

// A region holds one in this many rows at least, and at least this many.
constexpr Index kRegions = 24;

// In visits to rows: what a row's residual costs, and a node beside its rows.
constexpr double kWorkToEnter = 4, kWorkOfNode = 32;

// Below `limit`, from the lowest 16 of some random bits.
Index below(std::uint64_t bits, Index limit) { return (bits & 0xFFFF) * limit >> 16; }

}  // namespace

Growth::Growth(Tree old, int index, Index rows, Index actions, const Units& units,
               std::uint64_t seed)
    : tree_(std::move(old)),
      index_(index),
      seed_(seed % Archive::kHighestCount),
      rows_(rows),
      stack_{{0, 0, rows, 1}} {
  tree_.units_ = units;
  tree_.stride_ = round_up(actions, Tree::kActionBlock);
  tree_.nodes_.assign(1, {});
  tree_.large_.assign(1, false);
  tree_.totals_.clear();
  tree_.totals_.reserve(Tree::kTotals * std::min(Tree::kMostCells, rows * tree_.stride_));
  tree_.totals_.resize(Tree::kTotals * tree_.stride_);
}

bool Growth::advance(Sample& sample, BaseModel& base, double& budget) {
  for (; budget > 0 && entered_ < std::ssize(rows_); budget -= kWorkToEnter)
    enter_row(sample, base);
  spare_.resize(rows_.size());
  places_.resize(tree_.stride_, -1);
  judges_.resize(std::min<Index>(kMostJudges, std::ssize(rows_)));
  sums_.resize(std::min<Index>(kMostJudges, tree_.stride_) + 1);
  while (budget > 0 && !stack_.empty()) {
    const Task task = stack_.back();
    if (tree_.nodes_[task.node].children == 0) {
      budget -= kWorkOfNode + task.last - task.first;
      if (split(sample, task)) continue;
    }
    total(sample, task);
    stack_.pop_back();
  }
  return stack_.empty();
}

// Those that judge are shuffled in from the front, and the others fill the back.
void Growth::enter_row(Sample& sample, BaseModel& base) {
  const Index i = entered_++;
  Sample::Entry& entry = sample[i];
  entry.residuals[index_] =
      moderate((entry.reward - base.mean(sample.row(i), entry)) / tree_.units_.size);
  const std::uint64_t bits = random();
  const std::uint32_t judges = bits >> 63;
  entry.shaped = (entry.shaped & ~(1u << index_)) | judges << index_;
  const Index end = judges ? judging_ : std::ssize(rows_) - 1 - (i - judging_);
  const Index place = judges ? below(bits, judging_ + 1) : end;
  rows_[end] = rows_[place];
  rows_[place] = i;
  judging_ += judges;
}

bool Growth::split(const Sample& sample, const Task& task) {
  const auto [node, first, last, level] = task;
  const Index all = std::ssize(rows_), most_nodes = Tree::kMostCells / tree_.stride_;
  // The nodes are shared out in proportion to the rows, so that the last rows get theirs too.
  const Index used = std::ssize(tree_.nodes_), room = most_nodes * last / all + 2 * level;
  if (last - first <= std::max(kLeafRows, 4 * all / most_nodes) || level == Paths::kMostLevels ||
      used + 2 > std::min(room, most_nodes)) {
    return false;
  }
  Tree::Node chosen{.children = static_cast<std::uint16_t>(used)};
  if (!choose_split(sample, std::span(rows_).subspan(first, last - first), chosen)) return false;

  // A stable partition.
  const float* values = sample.row(0) + chosen.feature;
  Index left = first, right = 0;
  for (Index k = first, width = sample.width(); k < last; ++k) {
    const std::uint16_t i = rows_[k];
    const bool goes_right = values[i * width] > chosen.threshold;
    rows_[left] = spare_[right] = i;
    left += !goes_right;
    right += goes_right;
  }
  std::copy_n(spare_.begin(), right, rows_.begin() + left);

  tree_.nodes_[node] = chosen;
  for (const Index rows : {left - first, right}) {
    tree_.nodes_.emplace_back();
    tree_.large_.push_back(rows >= std::max(kRegions, all / kRegions));
  }
  tree_.totals_.resize((used + 2) * Tree::kTotals * tree_.stride_);
  stack_.push_back({used + 1, left, last, level + 1});
  stack_.push_back({used, first, left, level + 1});
  return true;
}

void Growth::total(const Sample& sample, const Task& task) {
  if (const Index child = tree_.nodes_[task.node].children) {
    const Index cells = Tree::kTotals * tree_.stride_;
    const float* left = tree_.totals(child);
    float* out = &tree_.totals_[task.node * cells];
    for (Index j = 0; j < cells; j += kLanes<float>) {
      store(out + j, load(left + j) + load(left + cells + j));
    }
    return;
  }
  for (Index k = task.first; k < task.last; ++k) {
    const Sample::Entry& entry = sample[rows_[k]];
    tree_.count(task.node, entry.action, tree_.amounts(entry, index_));
  }
}

// A candidate's threshold lies between the values of two random rows.
bool Growth::choose_split(const Sample& sample, std::span<const std::uint16_t> rows,
                          Tree::Node& node) {
  const Index width = sample.width(), wanted = std::min(kMostCandidates, 4 + width / 2);
  std::int32_t features[kMostCandidates + kLanes<float>];
  float thresholds[kMostCandidates + kLanes<float>], gain[kMostCandidates];
  Index found = 0;
  for (Index tried = 0; found < wanted && tried < 4 * wanted;) {
    for (Index left = wanted - found; left > 0; --left, ++tried) {
      const std::uint64_t bits = random();
      const Index feature = features[found] = 1 + below(bits, width - 1);
      const float a = sample.row(rows[below(bits >> 16, rows.size())])[feature];
      const float b = sample.row(rows[below(bits >> 32, rows.size())])[feature];
      const float low = std::min(a, b), high = std::max(a, b);
      const float between = low + (high - low) * ((std::int32_t(bits >> 59) + 0.5f) / 32);
      thresholds[found] = between < high ? between : low;
      found += low < high;
    }
  }
  if (found == 0) return false;
  std::fill_n(features + found, kLanes<float>, features[0]);
  std::fill_n(thresholds + found, kLanes<float>, thresholds[0]);
  gather_judges(sample, rows);
  for (Index k = 0; k < found; k += kLanes<float>) {
    store(gain + k, gains(features + k, load(thresholds + k)));
  }
  Index best = 0;
  float highest = -1;
  for (Index k = 0; k < found; ++k) {
    best = gain[k] > highest ? k : best;
    highest = std::max(highest, gain[k]);
  }
  node.feature = features[best];
  node.threshold = thresholds[best];
  return true;
}

// Half of the trees part rows by where the linear model errs. The others part them by which action
// pays, which also keeps apart regions where it is right for different reasons.
void Growth::gather_judges(const Sample& sample, std::span<const std::uint16_t> rows) {
  const Index most = std::clamp<Index>(rows.size() / 4, kFewestJudges, kMostJudges);
  Index count = 0, present = 0;
  for (const std::uint16_t i : rows.first(std::min<Index>(most, rows.size()))) {
    const Sample::Entry& entry = sample[i];
    if (!(entry.shaped >> index_ & 1)) break;
    const bool is_new = places_[entry.action] < 0;
    const Index place = places_[entry.action] += is_new * (present + 1);
    sums_[present] = Sums{Floats{}, Floats{}, 0, 0, entry.action};
    present += is_new;
    const float value =
        index_ < kTrees / 2 ? entry.residuals[index_] : tree_.units_.of(entry.reward) + 1;
    judges_[count++] = {sample.row(i), place, entry.weight, entry.weight * value};
    sums_[place].weight += entry.weight;
    sums_[place].value += entry.weight * value;
  }
  for (Index k = 0; k < present; ++k) places_[sums_[k].action] = -1;
  judge_count_ = count;
  present_ = present;
}

// Σ sum²/(1 + weight) over the actions and the two sides, for one split in each lane.
Growth::Floats Growth::gains(const std::int32_t* features, Floats thresholds) {
  Floats all_right{}, all_left{}, total{};
  for (const Judge& judge : std::span(judges_).first(judge_count_)) {
    const Floats values = [&]<int... Lane>(std::integer_sequence<int, Lane...>) {
      return Floats{judge.row[features[Lane]]...};
    }(std::make_integer_sequence<int, kLanes<float>>{});
    const auto goes_right = values > thresholds;
    const Floats weight = goes_right ? splat(judge.weight) : Floats{};
    sums_[judge.place].right_weight += weight;
    sums_[judge.place].right_value += goes_right ? splat(judge.value) : Floats{};
    all_right += weight;
    all_left += judge.weight - weight;
  }
  const bool by_residual = index_ < kTrees / 2;
  for (Sums& sums : std::span(sums_).first(present_)) {
    const Floats weight = std::exchange(sums.right_weight, Floats{});
    const Floats right = std::exchange(sums.right_value, Floats{}), left = sums.value - right;
    total += right * right / (1 + (by_residual ? weight : all_right)) +
             left * left / (1 + (by_residual ? sums.weight - weight : all_left));
  }
  return total;
}

void Growth::archive(Archive& archive, const Sample& sample, Index actions) {
  const std::string name = "cache.growth.";
  tree_.archive(archive, name, sample.width(), actions);
  archive.count(name + "seed", seed_);
  archive.count(name + "randoms", randoms_);
  archive.length(name + "row_count", rows_, name + "rows");
  const Index rows = std::ssize(rows_);
  Archive::require(0 < rows && rows <= sample.size(), name + "rows");
  archive.each(name + "rows", rows_, std::identity(), 0, rows - 1);
  archive.count(name + "entered", entered_, rows);
  archive.count(name + "judging", judging_, entered_);
  archive.length(name + "tasks", stack_, name + "node");
  archive.each(name + "node", stack_, &Task::node, 0, std::ssize(tree_.nodes_) - 1);
  archive.each(name + "first", stack_, &Task::first, 0, rows);
  archive.each(name + "last", stack_, &Task::last, 0, rows);
  archive.each(name + "level", stack_, &Task::level, 1, Paths::kMostLevels);
  Archive::require(!tree_.empty(), name + "nodes");
}

}  // namespace lmcts::online::forest
