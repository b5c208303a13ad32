// What the two samplers do alike: screen values, cut a run into pieces, and choose the arms.
#pragma once

#include <algorithm>
#include <array>
#include <limits>
#include <vector>

#include "cuda/jobs.hpp"
#include "cuda/samplers.hpp"

namespace lmcts::gpu {

enum Check {
  // The first kMostRanges are for the arrays that `screen` is given.
  kMatrixRefused = kMostRanges,
  kStepUnproven,
  kStepDoubted,
  kLost,
  kIndefinite,
  kScoreOverflowed,
  kChecks
};
using Findings = std::array<Finding, kChecks>;

template <class T>
class Call {
 public:
  struct Values {
    const char* name;
    const T* data;
    Index count;
    double lowest = -kInfinity, highest = kInfinity;
  };

  Call(Device& device, const Chains<T>& chains, const Poll& poll)
      : device(device),
        limits(device.limits()),
        chains(chains),
        dim(static_cast<int>(chains.dim)),
        poll(poll),
        findings_(device.scratch<Finding>(kChecks)) {
    device.fill(findings_, 0xFF, sizeof(Findings));
  }

  Finding* finding(Check check) const { return findings_ + check; }

  // Waits for all that is queued.
  Findings findings() const {
    Findings found;
    device.download(found.data(), findings_, kChecks);
    return found;
  }

  std::vector<T> fetch(const T* values, Index count) const {
    std::vector<T> copy(count);
    device.download(copy.data(), values, count);
    return copy;
  }

  template <class Item>
  const Item* store(const std::vector<Item>& items) const {
    Item* copy = device.scratch<Item>(items.size());
    device.upload(copy, items.data(), items.size());
    return copy;
  }

  static Values values_of(const char* name, const Batched<T>& items) {
    return {name, items.data, items.count * items.item_size};
  }

  // Refuses a value that is not finite, in `arrays`, the arms or the start. The findings of arrays
  // without a name are the caller's to refuse.
  Findings screen(std::vector<Values> arrays) const {
    arrays.push_back(values_of("arms", chains.arms));
    arrays.push_back(values_of("start", chains.start));
    queue_screen(arrays, findings_);
    const Findings found = findings();
    for (std::size_t i = 0; i < arrays.size(); ++i) {
      if (found[i] == kNothing || !arrays[i].name) continue;
      check_finite(arrays[i].name, fetch(arrays[i].data + found[i], 1).data(), 1);
    }
    return found;
  }

  void queue_screen(const std::vector<Values>& arrays, Finding* findings) const {
    constexpr double kLargest = std::numeric_limits<T>::max();
    ScreenValues<T> job = {{}, findings};
    Index longest = 0;
    for (std::size_t i = 0; i < arrays.size(); ++i) {
      const Values& array = arrays[i];
      job.ranges[i] = {array.data, array.count, static_cast<T>(std::max(array.lowest, -kLargest)),
                       static_cast<T>(std::min(array.highest, kLargest))};
      longest = std::max(longest, array.count);
    }
    by_threads(job, longest);
  }

  template <class Job>
  void by_threads(const Job& job, Index tasks) const {
    run(device, plan_strided(tasks, limits), job);
  }
  template <class Job>
  void by_warps(const Job& job, Index tasks) const {
    by_threads(job, tasks * kWarp);
  }

  // With memory for as many crews as a piece has.
  Crews<T> crews(const Plan& plan) const {
    const CrewPlan& crew = plan.crew;
    const Index workspaces = crew.shared_bytes ? 0 : plan.chains * crew.size * crew.workspace;
    return {crew, device.scratch<T>(workspaces),
            device.scratch<std::uint64_t>(plan.chains * crew.mail_words)};
  }

  template <class Job>
  void by_crews(const Job& job, Index crews) const {
    device.fill(job.crews.mail, 0, crews * job.crews.plan.mail_words * sizeof(std::uint64_t));
    run(device, job.crews.plan.launch(crews), job);
  }

  // Room for a padded matrix.
  T* padded(Index rows, Index columns) const {
    return device.scratch<T>(round_up(rows, kTileChains) * round_up(columns, kTileChains));
  }

  void pack(const Batched<T>& from, Index first, Index count, bool as_columns, T* to) const {
    by_threads(Pack<T>{from, first, count, dim, as_columns, to},
               round_up(count, kTileChains) * round_up(dim, kTileChains));
  }

  // A padded copy of a (rows, dim) matrix.
  const T* packed(const T* matrix, Index rows, bool transposed) const {
    T* copy = padded(rows, dim);
    pack({matrix, rows, dim, 1, {rows}, {1}}, 0, rows, transposed, copy);
    return copy;
  }

  void unpack(const T* columns, const Piece& piece) const {
    by_threads(Unpack<T>{columns, piece.chains, dim, chains.theta + piece.first_chain * dim},
               piece.chains * dim);
  }

  // Queues the momentum's first values, which are a Draw's if the chains continue from its θ.
  Walk<T> walk(const Batched<T>& start, const Schedule& schedule, bool continues = true) const {
    const Index count = chains.count * dim;
    if (chains.start_momentum && continues) {
      const NumberType own = {NumberType::kFloat, sizeof(T)};
      by_threads(Convert<T>{chains.start_momentum, own, 1, {count}, {1}, count, chains.momentum},
                 count);
    } else if (chains.momentum) {
      device.fill(chains.momentum, 0, count * sizeof(T));
    }
    return {start,
            chains.theta,
            chains.momentum,
            dim,
            Update<T>::of(schedule, chains.temperature),
            chains.seed,
            {}};
  }

  // A chain's pieces come one after the other.
  template <class Queue>
  void in_pieces(const Plan& plan, Index steps, Queue queue) const {
    for (Index chain = 0; chain < chains.count; chain += plan.chains) {
      for (Index step = 0; step < steps; step += plan.steps) {
        if (chain > 0 || step > 0) pause();
        queue(Piece{chain, std::min(plan.chains, chains.count - chain),
                    static_cast<std::uint32_t>(step),
                    static_cast<std::uint32_t>(std::min(step + plan.steps, steps))});
      }
    }
  }

  // Scores the arms and waits. The caller refuses lost chains, and then calls `accept_scores`.
  Findings finish() const {
    if (!chains.arms.data) return findings();
    const Index most = plan_scoring(chains.count, chains.arm_count, dim, limits);
    const Index slices = plan_slices(most, ceil_div(chains.arm_count, kBand), limits);
    BestArm<T>* best = device.scratch<BestArm<T>>(slices > 1 ? most * slices : 0);
    for (Index first = 0; first < chains.count; first += most) {
      if (first > 0) pause();
      const Index count = std::min(most, chains.count - first);
      const ScoreArms<T> job = {chains.arms,
                                chains.theta,
                                first,
                                count,
                                static_cast<int>(chains.arm_count),
                                dim,
                                static_cast<int>(slices),
                                best,
                                chains.arm,
                                finding(kScoreOverflowed)};
      by_warps(job, count * slices);
      if (slices > 1) by_warps(PickArms<T>{job}, count);
    }
    return findings();
  }

  static void accept_scores(const Findings& found) {
    if (found[kScoreOverflowed] != kNothing) refuse_overflow<T>("an arm's score");
  }

  Device& device;
  const Limits& limits;
  const Chains<T>& chains;
  const int dim;
  const Poll& poll;

 private:
  void pause() const {
    device.wait();
    poll();
  }

  Finding* findings_;
};

// Calls queue(piece) for each step of a piece.
template <class Queue>
void step_by_step(Piece piece, Queue queue) {
  for (const std::uint32_t end = piece.end_step; piece.first_step < end; ++piece.first_step) {
    piece.end_step = piece.first_step + 1;
    queue(piece);
  }
}

}  // namespace lmcts::gpu
