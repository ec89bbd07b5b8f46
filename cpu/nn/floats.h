#pragma once

// Between rows of any dtype and stride, and the adjacent floats that the kernels work on.

#include <plait/context.h>

#include <cstdint>

#include "core/src/base/float_environment.h"
#include "core/src/base/rounding.h"
#include "cpu/nn/kernels.h"
#include "cpu/runtime/parallel.h"
#include "cpu/runtime/scratch.h"

namespace plait::cpu {

inline bool is_dense(const Row& row) { return row.step == element_size(row.dtype); }
inline bool is_floats(const Row& row) { return row.dtype == kFloat32 && is_dense(row); }

inline Row float_row(float* data, std::int64_t stride = 1) {
  return {reinterpret_cast<std::byte*>(data), kFloat32, stride * std::int64_t{sizeof(float)}};
}

void read_floats(float* out, const Row& row, std::int64_t count);
/// Does nothing if `values` is the row itself.
void write_floats(const Row& row, const float* values, std::int64_t count);

/// Where to compute the values of `row`: in place if it can be, or else in `buffer`.
inline float* place_for(const Row& row, float* buffer) {
  return is_floats(row) ? reinterpret_cast<float*>(row.data) : buffer;
}

/// The values of `row`: in place if they can be, or else in `buffer`.
inline const float* floats_of(const Row& row, std::int64_t count, float* buffer) {
  if (!is_floats(row)) read_floats(buffer, row, count);
  return place_for(row, buffer);
}

/// Fills a panel of `length` columns from up to `kPanelRows` rows, and the other rows with zeros.
void pack_panel(float* panel, const Row* rows, std::int64_t count, std::int64_t length);

/// Writes the rows of a panel one after another, `pitch` floats apart. Both sides need room for a
/// multiple of `kPanelRows` columns.
void unpack_panel(float* rows, std::int64_t pitch, const float* panel, std::int64_t length);

/// The threads for a job, each with floats of its own, and some more that they share.
class Workers {
 public:
  /// `work` is in multiply-adds of a vectorised loop, and is cut into at most `pieces`.
  Workers(const Context& context, double work, std::int64_t pieces, std::int64_t floats_each,
          std::int64_t floats_shared = 0);

  int size() const { return threads_.size(); }
  float* shared() const { return own(size()); }

  /// As `Parallel::for_each`, but calls `body(floats, begin, end)` in the default float
  /// environment.
  template <class Body>
  void for_each(std::int64_t count, std::int64_t grain, const Body& body) const {
    threads_.for_each(count, grain, [&](int thread, std::int64_t begin, std::int64_t end) {
      const detail::DefaultFloatEnvironment environment;
      call(body, own(thread), begin, end);
    });
  }

 private:
  template <class Body>
  [[gnu::noinline]] static void call(const Body& body, float* floats, std::int64_t begin,
                                     std::int64_t end) {
    body(floats, begin, end);
  }

  float* own(int thread) const {
    return reinterpret_cast<float*>(scratch_.data()) + thread * each_;
  }

  Parallel threads_;
  std::int64_t each_;
  Scratch scratch_;
};

}  // namespace plait::cpu
