// What the linear model's defaults and its divergence rule need to know about each V.
#pragma once

#include "cuda/kernels/linear.cuh"

namespace lmcts::gpu {

// The `Rows` of a Spectrum: the iteration of common/lanczos.hpp, by a crew. Every block has whole
// vectors and works out the same sums from them, so all threads ask for the same rows.
template <class T>
class CrewLanczos {
 public:
  LMCTS_DEVICE CrewLanczos(const PlanMatrices<T>& job)
      : crew(job.crews, job.dim),
        capacity_(job.capacity),
        rows_(job.rows + Index{blockIdx.x} * job.capacity),
        sums_(reinterpret_cast<double*>(crew.claim(kCrewThreads / kWarp * 8 / sizeof(T)))),
        vectors_(crew.claim(3 * job.dim)),
        matrix_(crew, job.crews.plan, job.V + Index{crew.number} * job.dim * job.dim) {}

  LMCTS_DEVICE int size() const { return size_; }
  LMCTS_DEVICE const LanczosRow* data() const { return rows_; }

  // Drops the rows. The next begins at `start`, or if that is null at the scrambled vector.
  LMCTS_DEVICE void restart(const T* start) {
    __syncthreads();
    start_ = start;
    size_ = 0;
  }

  // Spectrum asks from several places, and this is too long to repeat in each.
  LMCTS_DEVICE_CALL bool grow() {
    const int dim = crew.dim;
    T* const previous = vectors_ + size_ % 3 * dim;
    T* const current = vectors_ + (size_ + 1) % 3 * dim;
    T* const next = vectors_ + (size_ + 2) % 3 * dim;
    if (size_ == 0) {
      for (int i = thread_index(); i < dim; i += thread_count()) {
        previous[i] = 0;
        current[i] = start_ ? start_[i] : lanczos_start(i);
      }
      beta_ = std::sqrt(inner_product(current, current));
    }
    const double scale = 1 / beta_;
    for (int i = thread_index(); i < dim; i += thread_count()) current[i] = T(current[i] * scale);
    __syncthreads();
    matrix_.multiply(current, size_ % 2);
    crew.exchange(next, [&](int i) { return matrix_.product(i); });
    const double alpha = inner_product(current, next);
    for (int i = thread_index(); i < dim; i += thread_count()) {
      next[i] -= T(alpha) * current[i] + T(beta_) * previous[i];
    }
    beta_ = std::sqrt(inner_product(next, next));
    if (thread_index() == 0) rows_[size_] = {alpha, beta_};
    __syncthreads();
    return ++size_ < capacity_;
  }

  Crew<T> crew;

 private:
  LMCTS_DEVICE double inner_product(const T* x, const T* y) const {
    double term = 0;
    for (int i = thread_index(); i < crew.dim; i += thread_count()) term += double{x[i]} * y[i];
    return block_sum(term, sums_);
  }

  int capacity_, size_ = 0;
  double beta_ = 0;
  const T* start_ = nullptr;
  LanczosRow* rows_;
  double* sums_;
  T* vectors_;
  OwnRows<T> matrix_;
};

template <class T>
LMCTS_DEVICE void perform(const PlanMatrices<T>& job) {
  CrewLanczos<T> lanczos(job);
  const int item = lanczos.crew.number;
  struct Rows {
    CrewLanczos<T>* of;
    LMCTS_DEVICE int size() const { return of->size(); }
    LMCTS_DEVICE const LanczosRow* data() const { return of->data(); }
    LMCTS_DEVICE bool grow() const { return of->grow(); }
  };
  Distance distance = {job.longest_b ? job.longest_b[item] : 0,
                       job.longest_start ? job.longest_start[item] : 0};
  bool had_room = true;
  if (job.b.data) {
    lanczos.restart(job.b.of(job.all_V.chain_of(job.first + item, 0)));
    had_room = solve_in_part(lanczos, distance);
    lanczos.restart(nullptr);
  }
  Spectrum<Rows> spectrum(job.dim, {&lanczos});
  const Schedule given = {job.given.steps,
                          job.step_sizes ? job.step_sizes[item] : job.given.step_size};
  const LinearPlan plan =
      job.plan(given, spectrum, job.bounds ? job.bounds[item] : kInfinity, distance);
  if (lanczos.crew.rank == 0 && thread_index() == 0) {
    const bool finished = had_room && lanczos.size() < job.capacity;
    job.outcomes[item] = {plan, finished};
    if (!finished || plan.fault != LinearPlan::kNone) report(job.doubted, item);
  }
}

// A warp for each chain.
template <class T>
LMCTS_DEVICE void perform(const LongestVectors<T>& job) {
  const bool shared = job.V.count == 1;
  for (Index task = grid_warp_index(); task < (shared ? job.vectors.count : job.chains);
       task += grid_warp_count()) {
    const T* x = shared ? job.vectors.item(task) : job.vectors.of(task);
    double squares = 0;
    for (int i = lane_index(); i < job.vectors.item_size; i += kWarp)
      squares += double{x[i]} * x[i];
    const double length = std::sqrt(warp_sum(squares));
    if (lane_index() == 0) raise_to(job.longest + job.V.item_of(task), length);
  }
}

// A warp for each band of each V.
template <class T>
LMCTS_DEVICE void perform(const Products<T>& job) {
  const int dim = job.dim, bands = (dim + kBand - 1) / kBand;
  for (Index task = grid_warp_index(); task < job.V.count * bands; task += grid_warp_count()) {
    const Index item = task / bands;
    const int first = static_cast<int>(task % bands) * kBand, row = first + lane_index();
    const T* vector = job.vectors + job.V.chain_of(item, 0) * dim;
    const T dot = band_dots(job.V.item(item), first, dim, vector, dim);
    if (lane_index() < kBand && row < dim) job.products[item * dim + row] = dot;
  }
}

}  // namespace lmcts::gpu
