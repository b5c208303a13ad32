// A mean is a long chain of dependent operations, so several vectors are worked on side by side.
// CMakeLists.txt has GCC interleave their instructions, and the vector units then bound the speed.
#include "cpu/row_terms.hpp"

namespace lmcts {
namespace {

template <class F, bool kWithLoss, int Count, class T>
LMCTS_INLINE Vec<T> convert(const RowTerms<T>& terms, T* values, Index first) {
  Vec<T> held[Count];
  LMCTS_UNROLL(v, Count) held[v] = load(values + v * kLanes<T>);
  const Vec<T> losses = terms.template to_residuals<F, kWithLoss>(held, first);
  LMCTS_UNROLL(v, Count) store(values + v * kLanes<T>, held[v]);
  return losses;
}

template <class F, bool kWithLoss, class T>
void convert_all(const RowTerms<T> terms, T* values, Index chains, Index first, Index rows,
                 double* losses) {
  constexpr int kAtOnce = 8;
  for (Index chain = 0; chain < chains; ++chain, values += rows) {
    Vec<T> total = {};
    Index i = 0;
    for (; i + kAtOnce * kLanes<T> <= rows; i += kAtOnce * kLanes<T>) {
      total += convert<F, kWithLoss, kAtOnce>(terms, values + i, first + i);
    }
    for (; i < rows; i += kLanes<T>)
      total += convert<F, kWithLoss, 1>(terms, values + i, first + i);
    if constexpr (kWithLoss) losses[chain] += sum(total);
  }
}

}  // namespace

template <class T>
void RowTerms<T>::to_residuals(T* values, Index chains, Index first, Index rows,
                               double* losses) const {
  with_family(family, [&]<class F>(F) {
    if (losses) return convert_all<F, true>(*this, values, chains, first, rows, losses);
    convert_all<F, false>(*this, values, chains, first, rows, nullptr);
  });
}

template struct RowTerms<float>;
template struct RowTerms<double>;

}  // namespace lmcts
