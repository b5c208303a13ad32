#include "cpu/screen.hpp"

#include "common/values.hpp"
#include "cpu/buffer.hpp"
#include "cpu/threads.hpp"

namespace lmcts {
namespace {

// Whether the square of kLanes rows at (i, j) mirrors the one at (j, i). `roots` holds the square
// roots of the diagonal. NaN and infinity mirror nothing.
template <class T>
LMCTS_INLINE auto mirrors(const T* V, Index dim, const T* roots, Index i, Index j) {
  Vec<T> mirror[kLanes<T>];
  LMCTS_UNROLL(k, kLanes<T>) mirror[k] = load(V + (j + k) * dim + i);
  transpose(mirror);
  const Vec<T> slack = load(roots + j) * kAsymmetry<T>;
  auto sound = slack > 0;
  LMCTS_UNROLL(k, kLanes<T>) {
    const Vec<T> gap = load(V + (i + k) * dim + j) - mirror[k], limit = slack * roots[i + k];
    sound &= (gap <= limit) & (-limit <= gap);
  }
  return sound;
}

}  // namespace

template <class T>
void screen_finite(const char* name, const T* values, Index count) {
  constexpr Index kPiece = 1 << 18;
  parallel_for(ceil_div(count, kPiece), kPiece, [&](Index piece) {
    const Index size = std::min(kPiece, count - piece * kPiece);
    const T* const first = values + piece * kPiece;
    if (!std::isfinite(sum_of_squares(first, size))) check_finite(name, first, size);
    spend(size);
  });
}

template <class T>
void screen_glm(const GlmRequest<T>& request) {
  screen_finite("X", request.X, request.rows * request.chains.dim);
  if (request.offset) screen_finite("offset", request.offset, request.rows);
  check_rows(request.family, request.rewards, request.weights, request.rows);
  screen_chains(request.chains);
}

template <class T>
double screen_matrix(const T* V, Index dim) {
  constexpr Index kBand = 256;
  const auto roots = Buffer<T>::zeros(padded<T>(dim));
  double trace = 0;
  for (Index i = 0; i < dim; ++i) trace += roots[i] = V[i * dim + i];
  if (dim < kLanes<T>) {
    check_matrix(V, dim);
    return trace;
  }
  for (Index i = 0; i < dim; i += kLanes<T>) store(roots + i, sqrt_lanes<T>(load(roots + i)));
  // Squares at a ragged edge overlap their neighbours.
  const Index last = dim - kLanes<T>;
  parallel_for(ceil_div(dim, kBand), 4.0 * kBand * dim, [&](Index band) {
    auto sound = Vec<T>{} == 0;
    const Index top = band * kBand, bottom = std::min(dim, top + kBand);
    for (Index j = 0; j < bottom; j += kLanes<T>) {
      for (Index i = std::max(top, j); i < bottom; i += kLanes<T>) {
        sound &= mirrors(V, dim, roots.get(), std::min(i, last), std::min(j, last));
      }
    }
    if (sum(sound) != -kLanes<T>) check_matrix(V, dim);
    spend(4 * kBand * bottom);
  });
  return trace;
}

template void screen_finite(const char*, const float*, Index);
template void screen_finite(const char*, const double*, Index);
template void screen_glm(const GlmRequest<float>&);
template void screen_glm(const GlmRequest<double>&);
template double screen_matrix(const float*, Index);
template double screen_matrix(const double*, Index);

}  // namespace lmcts
