// A crew is the blocks that serve one chain: one block, or many under a cooperative launch. Each
// holds all of θ and updates its own share of the coordinates.
//
// Blocks do not meet at a barrier. A number travels in a 64-bit word beside the number of the round
// that it belongs to, and the reader polls that word, so an exchange costs one trip through L2.
// Rounds alternate between two boxes. No block can be two rounds ahead of another, because each
// round waits for a word from every block, if not directly then through the sum before it.
#pragma once

#include "common/normal.hpp"
#include "cuda/kernels/warp.cuh"

namespace lmcts::gpu {

// Slots for one number each. All words are zero at the launch, and rounds count from 1.
template <class T>
class Mailbox {
 public:
  LMCTS_DEVICE explicit Mailbox(std::uint64_t* words) : words_(words) {}

  LMCTS_DEVICE void send(Index slot, T value, std::uint32_t round) const {
    const Halves halves = same_bits<Halves>(value);
    LMCTS_UNROLL
    for (int w = 0; w < kWords; ++w) {
      store_relaxed(words_[slot * kWords + w], std::uint64_t{round} << 32 | halves.half[w]);
    }
  }

  // Calls take(i, number) for slots base + i, where i = first, first + stride, ... below `count`.
  // Several are polled at once, since each poll is a full trip.
  template <class Take>
  LMCTS_DEVICE void receive(Index base, int first, int stride, int count, std::uint32_t round,
                            Take take) const {
    constexpr int kAtOnce = 4;
    for (; first < count; first += kAtOnce * stride) {
      std::uint64_t word[kAtOnce][kWords];
      for (;; let_others_run()) {
        LMCTS_UNROLL
        for (int j = 0; j < kAtOnce; ++j) {
          const int i = first + j * stride;
          LMCTS_UNROLL
          for (int w = 0; w < kWords; ++w) {
            word[j][w] = std::uint64_t{round} << 32;
            if (i < count) word[j][w] = load_relaxed(words_[(base + i) * kWords + w]);
          }
        }
        bool arrived = true;
        LMCTS_UNROLL
        for (int j = 0; j < kAtOnce * kWords; ++j) {
          arrived &= word[j / kWords][j % kWords] >> 32 == round;
        }
        if (arrived) break;
      }
      LMCTS_UNROLL
      for (int j = 0; j < kAtOnce; ++j) {
        Halves halves;
        LMCTS_UNROLL
        for (int w = 0; w < kWords; ++w) halves.half[w] = static_cast<std::uint32_t>(word[j][w]);
        if (first + j * stride < count) take(first + j * stride, same_bits<T>(halves));
      }
    }
  }

 private:
  static constexpr int kWords = sizeof(T) / sizeof(std::uint32_t);
  struct Halves {
    std::uint32_t half[kWords];
  };

  std::uint64_t* words_;
};

// Every thread of every block of the crew must make the same calls. kShared promises that the
// workspace is in shared memory. Without that promise the compiler cannot tell where it is, and
// reads it with generic loads, which are slower.
template <class T, bool kShared = false>
class Crew {
 public:
  LMCTS_DEVICE Crew(const Crews<T>& crews, int dim)
      : number(static_cast<int>(blockIdx.x) / crews.plan.size),
        rank(static_cast<int>(blockIdx.x) % crews.plan.size),
        size(crews.plan.size),
        dim(dim),
        first(static_cast<int>(lesser<Index>(Index{rank} * crews.plan.share, dim))),
        owned(lesser(crews.plan.share, dim - first)),
        share_(crews.plan.share),
        unclaimed_(!kShared && crews.workspaces
                       ? crews.workspaces + blockIdx.x * crews.plan.workspace
                       : shared_memory<T>()),
        mailbox_(crews.mail + number * crews.plan.mail_words) {}

  // The next `count` numbers of the block's workspace.
  LMCTS_DEVICE T* claim(Index count) {
    unclaimed_ += count;
    return unclaimed_ - count;
  }

  // A copy of some rows in the workspace, which is whole after the next barrier.
  LMCTS_DEVICE const T* keep(const T* matrix, int rows) {
    T* copy = claim(rows * dim);
    // Loads first and stores after: the compiler cannot tell that they do not overlap.
    constexpr int kAtOnce = 8;
    for (int i = thread_index(); i < rows * dim; i += kAtOnce * thread_count()) {
      T held[kAtOnce];
      LMCTS_UNROLL
      for (int j = 0; j < kAtOnce; ++j) {
        held[j] = matrix[lesser(i + j * thread_count(), rows * dim - 1)];
      }
      LMCTS_UNROLL
      for (int j = 0; j < kAtOnce; ++j) {
        if (i + j * thread_count() < rows * dim) copy[i + j * thread_count()] = held[j];
      }
    }
    return copy;
  }

  // Sets vector[first + i] to value(i) for this block's coordinates, and fetches the others' in
  // exchange. `meanwhile` runs while they travel. Ends with a barrier.
  template <class Value, class Meanwhile>
  LMCTS_DEVICE void exchange(T* vector, Value value, Meanwhile meanwhile) {
    ++round_;
    const Index box = Index{round_ % 2} * dim;
    for (int i = thread_index(); i < owned; i += thread_count()) {
      const T fresh = value(i);
      if (size > 1) mailbox_.send(box + first + i, fresh, round_);
      vector[first + i] = fresh;
    }
    meanwhile();
    if (size > 1) {
      mailbox_.receive(box, thread_index(), thread_count(), dim, round_, [&](int i, T fresh) {
        if (i < first || i >= first + owned) vector[i] = fresh;
      });
    }
    __syncthreads();
  }

  template <class Value>
  LMCTS_DEVICE void exchange(T* vector, Value value) {
    exchange(vector, value, [] {});
  }

  // Replaces this block's coordinates of `terms` by their sums over the crew, in a fixed order. An
  // exchange must come between two calls. Starts after a barrier and ends with one.
  LMCTS_DEVICE void sum(T* terms) {
    if (size == 1) return;
    const std::uint32_t round = round_ + 1;
    const auto slots = [&](int coordinate) { return Index{2} * dim + Index{coordinate} * size; };
    for (int i = thread_index(); i < dim; i += thread_count()) {
      mailbox_.send(slots(i) + rank, terms[i], round);
    }
    __syncthreads();
    for (int i = first + warp_index(); i < first + owned; i += warp_count()) {
      T total = 0;
      mailbox_.receive(slots(i), lane_index(), kWarp, size, round,
                       [&](int, T term) { total += term; });
      total = warp_sum(total);
      if (lane_index() == 0) terms[i] = total;
    }
    __syncthreads();
  }

  // Takes the piece's steps. differentiate(step) is called with θ whole and must end with a
  // barrier; gradient(i) is then coordinate first + i of ∇L(θ).
  template <class Differentiate, class Gradient>
  LMCTS_DEVICE void walk(const Walk<T>& walk, const Update<T>& update, T* theta,
                         Differentiate differentiate, Gradient gradient) {
    const Index chain = walk.piece.first_chain + number;
    T* noise = claim(2 * Index{share_});
    const auto draw_noise = [&](std::uint32_t step) {
      // The last threads, since the first have the update to do.
      for (int i = 4 * (thread_count() - 1 - thread_index()); i < owned; i += 4 * thread_count()) {
        const Normals drawn = normals(walk.seed, chain, step, (first + i) / 4);
        LMCTS_UNROLL
        for (int j = 0; j < 4; ++j) noise[step % 2 * share_ + i + j] = drawn.value[j];
      }
    };
    // Each block reads only its own coordinates here, as it writes only those at the end.
    const T* origin = walk.origin(chain);
    exchange(
        theta, [&](int i) { return origin ? origin[first + i] : T{0}; },
        [&] { draw_noise(walk.piece.first_step); });
    for (std::uint32_t step = walk.piece.first_step; step < walk.piece.end_step; ++step) {
      differentiate(step);
      const T* drawn = noise + step % 2 * share_;
      exchange(
          theta,
          [&](int i) {
            return walk.step(update, chain, first + i, theta[first + i], gradient(i), drawn[i]);
          },
          [&] { draw_noise(step + 1); });
    }
    for (int i = first + thread_index(); i < first + owned; i += thread_count()) {
      walk.theta[chain * dim + i] = theta[i];
    }
  }

  const int number, rank, size;  // Of the crew in the launch, of the block in it, and of blocks.
  const int dim, first, owned;   // The block's coordinates are first to first + owned − 1.

 private:
  int share_;
  T* unclaimed_;
  Mailbox<T> mailbox_;
  std::uint32_t round_ = 0;
};

// Calls work(crew), compiled once for a workspace in shared memory and once for any other.
template <class T, class Work>
LMCTS_DEVICE void with_crew(const Crews<T>& crews, int dim, Work work) {
  if (crews.workspaces) {
    Crew<T> crew(crews, dim);
    work(crew);
  } else {
    Crew<T, true> crew(crews, dim);
    work(crew);
  }
}

}  // namespace lmcts::gpu
