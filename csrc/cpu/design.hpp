// The rows' part of a GLM gradient, Σ wᵢ·(mean(zᵢ) − rᵢ)·xᵢ, for a group of chains in one pass
// over X.
//
// The chains take turns on a strip of rows that fits the second-level cache, so only the first
// waits for memory. A narrow X is copied into tiles. A wide X, and any minibatch, is read where it
// lies. Segments and strips depend on X's shape alone, so neither the threads nor the size of a
// group changes a chain's result.
#pragma once

#include <optional>

#include "cpu/threads.hpp"
#include "cpu/tiles.hpp"

namespace lmcts {

template <class T>
class Design {
  static constexpr Index kStripBytes = 1 << 17, kSegmentBytes = 1 << 19, kMostSegments = 64;
  static constexpr int kBlockGroups = 4;

 public:
  static constexpr Index kTileRows = Tiles<T>::kRows;

  // `tiled` says whether full passes will be many enough to repay a copy.
  Design(const T* X, Index rows, Index dim, bool tiled);

  const Rows<T>& rows() const { return X_; }
  Index width() const { return X_.width(); }
  Index padded_rows() const { return round_up(X_.count(), kTileRows); }
  Index row_work() const { return 2 * X_.dim() + 24; }

  // Calls run(first, count) for groups of `chains` chains that each take `passes` passes. Threads
  // take whole groups if there are enough chains, and otherwise share the rows of a large X.
  template <class Run>
  void for_each_group(Index chains, Index passes, Run run) const {
    constexpr Index kMostChains = 8 * Tiles<T>::kChains, kMostNumbers = 1 << 16;
    const double pass_work = (X_.count() + 16.0) * row_work();
    const bool within = chains < thread_count() && pass_work > 4e6;
    const Index sharers = within ? 1 : thread_count();
    const Index most = std::clamp<Index>(kMostNumbers / width(), 1, kMostChains);
    const Index groups = std::min(chains, round_up(ceil_div(chains, most), sharers));
    // Whole sets of the chains that a tile serves at once, unless that would idle a thread.
    const Index set = 2 * Tiles<T>::kChains, unit = chains >= 2 * set * groups ? set : 1,
                units = ceil_div(chains, unit);
    parallel_for(groups, within ? 0 : pass_work * passes * chains / groups, [&](Index group) {
      const Index first = group * units / groups * unit;
      run(first, std::min(chains, (group + 1) * units / groups * unit) - first);
    });
  }

  // One group's passes, with the memory that they need.
  class Pass {
   public:
    Pass(const Design& design, Index chains)
        : design_(design),
          chains_(chains),
          parts_(Buffer<T>::unset(design.segments_ * chains * design.width())),
          part_losses_(Buffer<double>::unset(design.segments_ * chains)) {}

    // Each chain has width() numbers of `thetas`, padded with zeros, and as many of `gradients`,
    // whose padding is left meaningless. `losses`, unless null, gets each chain's rows' loss.
    void operator()(const T* thetas, const RowTerms<T>& terms, T* gradients,
                    double* losses = nullptr);

   private:
    const Design& design_;
    Index chains_;
    Buffer<T> parts_;
    Buffer<double> part_losses_;
    bool backwards_ = false;
  };

  // One chain's sum over `count` rows, where `rows_of(block)` gives the next four as Words.
  template <class RowsOf>
  void minibatch_gradient(const T* theta, const RowTerms<T>& terms, Index count, RowsOf rows_of,
                          T* gradient) const {
    constexpr Index kBlock = kBlockGroups * kLanes<T>;
    std::fill_n(gradient, width(), T{});
    for (Index done = 0; done < count; done += kBlock) {
      const Index size = std::min(kBlock, count - done);
      typename Rows<T>::Group groups[kBlockGroups];
      T rewards[kBlock] = {}, weights[kBlock] = {}, offsets[kBlock] = {};
      Words rows{};
      for (Index i = 0; i < padded<T>(size); ++i) {
        if (i % 4 == 0 && i < size) rows = rows_of((done + i) / 4);
        const Index row = i < size ? rows.word[i % 4] : X_.count();
        groups[i / kLanes<T>][i % kLanes<T>] = X_[row];
        if (i >= size) continue;
        rewards[i] = terms.rewards[row];
        weights[i] = terms.weights[row];
        if (terms.offsets) offsets[i] = terms.offsets[row];
      }
      add_groups(theta, {terms.family, rewards, weights, terms.offsets ? offsets : nullptr}, 0,
                 groups, ceil_div(size, kLanes<T>), gradient, nullptr);
      spend(size * row_work());
    }
  }

 private:
  Index rows_in(Index bytes) const;

  template <class Visit>
  void for_each_segment(Index chains, bool backwards, Visit visit) const;

  void add_strip(const T* thetas, Index chains, const RowTerms<T>& terms, Index first, Index end,
                 T* gradients, double* losses) const;
  void add_rows(const T* thetas, Index chains, const RowTerms<T>& terms, Index first, Index end,
                T* gradients, double* losses) const;
  [[gnu::noinline]] void add_groups(const T* theta, const RowTerms<T>& terms, Index first,
                                    const typename Rows<T>::Group* groups, Index count, T* total,
                                    double* loss) const;

  Rows<T> X_;
  Index strip_rows_, segment_rows_, segments_;
  std::optional<Tiles<T>> tiles_;
};

}  // namespace lmcts
