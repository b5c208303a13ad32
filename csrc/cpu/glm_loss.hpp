// A GLM's rows on the CPU, and the questions that the planners ask of their loss.
#pragma once

#include "common/mode.hpp"
#include "common/request.hpp"
#include "cpu/design.hpp"

namespace lmcts {

// The rows, with their rewards, weights and offsets padded as the layouts need.
template <class T>
struct GlmData {
  const GlmRequest<T>& request;
  Design<T> design;
  Buffer<T> rewards, weights, offsets;

  explicit GlmData(const GlmRequest<T>& request)
      : request(request),
        design(request.X, request.rows, request.chains.dim,
               request.batch_size == 0 || request.chains.underdamped()),
        rewards(Buffer<T>::zeros(design.padded_rows())),
        weights(Buffer<T>::zeros(design.padded_rows())) {
    std::copy_n(request.rewards, request.rows, rewards.get());
    if (request.weights) {
      std::copy_n(request.weights, request.rows, weights.get());
    } else {
      std::fill_n(weights.get(), request.rows, T{1});
    }
    if (request.offset) {
      offsets = Buffer<T>::zeros(design.padded_rows());
      std::copy_n(request.offset, request.rows, offsets.get());
    }
  }

  RowTerms<T> terms(T* means = nullptr) const {
    return {request.family, rewards, weights, offsets, means};
  }
};

template <class T>
class CpuLoss final : public GlmLoss<T> {
 public:
  explicit CpuLoss(const GlmData<T>& data)
      : data_(data),
        rows_(data.design.padded_rows()),
        width_(data.design.width()),
        curvatures_(Buffer<T>::zeros(rows_)),
        zeros_(Buffer<T>::zeros(rows_)),
        vectors_(Buffer<T>::zeros(2 * width_)),
        pass_(data.design, 1) {
    with_family(data.request.family,
                [&]<class F>(F) { std::fill_n(curvatures_.get(), rows_, F::mean(T{})); });
    means_to_curvatures();
  }

  void move_to(const T* theta, T* gradient) override {
    pass(theta, data_.terms(curvatures_), gradient);
    means_to_curvatures();
  }

  // The gradient of a gaussian loss whose rewards are zero and whose weights are the curvatures.
  void curve(const T* direction, T* product) override {
    pass(direction, {Family::kGaussian, zeros_, curvatures_}, product);
  }

  RowCurvature row_curvature() override {
    RowCurvature total;
    Vec<T> longest = {};
    for (Index tile = 0; tile < rows_; tile += Design<T>::kTileRows) {
      T each[Design<T>::kTileRows];
      Vec<T> sums = {};
      for (Index i = 0; i < Design<T>::kTileRows; i += kLanes<T>) {
        const Vec<T> lengths = data_.design.rows().squared_lengths_from(tile + i);
        store(each + i, load(curvatures_ + tile + i) * lengths);
        sums += load(each + i);
        longest = (load(data_.weights + tile + i) > 0) & (lengths > longest) ? lengths : longest;
      }
      total.sum += sum(sums);
      total.sum_of_squares += inner_product(each, each, Design<T>::kTileRows);
      spend(Design<T>::kTileRows * width_);
    }
    LMCTS_UNROLL(lane, kLanes<T>) {
      total.longest_square = std::max<double>(total.longest_square, longest[lane]);
    }
    return total;
  }

  double misfit() override {
    return with_family(data_.request.family, [&]<class F>(F) {
      double total = 0;
      for (Index i = 0; i < rows_; ++i) {
        const double mean = F::mean(data_.offsets ? double{data_.offsets[i]} : 0.0);
        if (data_.weights[i] == 0) continue;
        total += data_.weights[i] * (data_.rewards[i] - mean) * (data_.rewards[i] - mean);
      }
      return total / F::variance(F::mean(0.0));
    });
  }

  // Writes each row's mean at `theta`, for as many rows as the design has with its padding.
  void write_means(const T* theta, T* means) {
    pass(theta, data_.terms(means), Buffer<T>::unset(width_));
  }

 private:
  void pass(const T* in, const RowTerms<T>& terms, T* out) {
    const Index dim = data_.request.chains.dim;
    std::copy_n(in, dim, vectors_.get());
    pass_(vectors_, terms, vectors_ + width_);
    std::copy_n(vectors_ + width_, dim, out);
  }

  void means_to_curvatures() {
    with_family(data_.request.family, [&]<class F>(F) {
      for (Index i = 0; i < rows_; i += kLanes<T>) {
        const Vec<T> weight = load(data_.weights + i);
        store(curvatures_ + i, weight > 0 ? weight * F::variance(load(curvatures_ + i)) : weight);
      }
    });
  }

  const GlmData<T>& data_;
  Index rows_, width_;
  Buffer<T> curvatures_, zeros_, vectors_;
  typename Design<T>::Pass pass_;
};

}  // namespace lmcts
