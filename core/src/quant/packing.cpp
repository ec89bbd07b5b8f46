// From a weight's rows to its panels, and back.

#include <plait/factories.h>
#include <plait/nn/weight.h>

#include "core/src/backend/backend.h"
#include "core/src/base/rounding.h"
#include "core/src/io/input_file.h"
#include "core/src/quant/weight_state.h"

namespace plait::nn {
namespace {

using detail::kPanelRows;
using detail::WeightState;

// At most about this much of a mapped file is resident beside its packed copy.
constexpr std::int64_t kBytesAtOnce = 4 << 20;

/// `panels` has a row for each `kPanelRows` of `rows`.
void move_rows(WeightFormat format, bool unpacks, const Tensor& rows, const Tensor& panels,
               const Context& context) {
  if (rows.numel() == 0) return;
  if (const auto block = block_size(format)) {
    detail::CpuBackend::run(
        detail::PackPlan{format, unpacks, detail::first_matrix(rows), detail::first_matrix(panels),
                         rows.size(0), rows.size(1) / block->bytes},
        {"packed", {unpacks ? &rows : &panels, unpacks ? &panels : &rows}, context});
    return;
  }
  const Tensor lanes = panels.view({-1, rows.size(1), kPanelRows}).transpose(1, 2);
  const auto move = [&](const Tensor& plain, const Tensor& packed) {
    unpacks ? plain.copy_(packed, context) : packed.copy_(plain, context);
  };
  const std::int64_t whole = rows.size(0) / kPanelRows;
  const std::int64_t rest = rows.size(0) % kPanelRows;
  move(rows.narrow(0, 0, whole * kPanelRows).view({whole, kPanelRows, rows.size(1)}),
       lanes.narrow(0, 0, whole));
  if (rest > 0) move(rows.narrow(0, -rest, rest), lanes.select(0, whole).narrow(0, 0, rest));
}

}  // namespace

Weight Weight::packed(const Context& context) const {
  WeightState state = WeightState::of("packed", *this);
  if (state.sizes.size() != 2) {
    fail(ErrorCode::InvalidArgument, "packed", state, " must be a matrix [N, K]");
  }
  if (state.is_packed || !state.data.is_cpu() || state.data.numel() == 0) return *this;
  const Tensor rows = state.data;
  const Tensor panels =
      empty({detail::ceil_div(rows.size(0), kPanelRows), kPanelRows, rows.size(1)},
            {.dtype = rows.dtype(), .allocator = context.allocator})
          .flatten(1);
  if (rows.size(0) % kPanelRows != 0) panels.select(0, -1).zero_(context);
  const std::int64_t step =
      rows.is_contiguous() ? detail::ceil_div(kBytesAtOnce, panels.size(1) * rows.element_size())
                           : panels.size(0);
  for (std::int64_t first = 0; first < panels.size(0); first += step) {
    const Tensor part = rows.slice(0, first * kPanelRows, (first + step) * kPanelRows);
    move_rows(state.format, false, part, panels.slice(0, first, first + step), context);
    detail::release_file_pages(part);
  }
  state.data = panels;
  state.is_packed = true;
  return state.share();
}

Tensor Weight::data(const Context& context) const {
  const WeightState& state = WeightState::of("data", *this);
  if (!state.is_packed) return state.data;
  const Tensor rows = empty({state.sizes[0], state.data.size(1) / kPanelRows},
                            {.dtype = state.data.dtype(), .allocator = context.allocator});
  move_rows(state.format, true, rows, state.data, context);
  return rows.as_read_only();
}

}  // namespace plait::nn
