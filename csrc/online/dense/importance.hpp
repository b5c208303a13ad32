// Weights that can be changed one at a time and sampled from, both in logarithmic time.
#pragma once

#include <bit>

#include "online/algebra/rows.hpp"

namespace lmcts::online::dense {

class Importance {
 public:
  double total() const { return tree_[1]; }
  double operator[](Index item) const { return tree_[leaves() + item]; }

  void set(Index item, double weight) {
    if (item >= leaves()) assign(Vector(tree_.begin() + leaves(), tree_.end()), item + 1);
    Index node = leaves() + item;
    for (tree_[node] = weight; node > 1; node /= 2) tree_[node / 2] = weight += tree_[node ^ 1];
  }

  // Systematic sampling: the items under `count` evenly spaced points, shifted by a `phase`
  // below 1.
  std::vector<Index> sample(Index count, double phase) const {
    std::vector<Index> nodes(count, 1);
    Vector left(count);
    for (Index k = 0; k < count; ++k) left[k] = (k + phase) / count * total();
    for (Index level = 1; level < leaves(); level *= 2) {
      for (Index k = 0; k < count; ++k) {
        const double* children = &tree_[2 * nodes[k]];
        const bool right = (left[k] >= children[0]) & (children[1] > 0);
        left[k] -= right * children[0];
        nodes[k] = 2 * nodes[k] + right;
      }
    }
    for (Index& node : nodes) node -= leaves();
    return nodes;
  }

  void archive(Archive& archive, Index count) {
    Vector weights(tree_.begin() + leaves(), tree_.end());
    archive.array("history.importance", weights, count);
    if (!archive.restoring()) return;
    Archive::require(std::ranges::all_of(weights, [](double weight) { return weight > 0; }),
                     "history.importance");
    assign(weights, count);
  }

 private:
  Index leaves() const { return ssize(tree_) / 2; }

  void assign(const Vector& weights, Index room) {
    tree_.assign(2 * std::bit_ceil(static_cast<std::uint64_t>(room)), 0);
    std::ranges::copy(weights, tree_.begin() + leaves());
    for (Index node = leaves() - 1; node > 0; --node) {
      tree_[node] = tree_[2 * node] + tree_[2 * node + 1];
    }
  }

  Vector tree_ = Vector(2);  // Node n is the sum of nodes 2n and 2n + 1.
};

}  // namespace lmcts::online::dense
