#include <algorithm>

#include "core/src/backend/backend.h"
#include "core/src/nn/plan.h"
#include "cpu/ops/floats.h"
#include "cpu/quant/packing.h"
#include "cpu/runtime/workers.h"

template <>
void plait::detail::CpuBackend::run(const EmbeddingPlan& plan, const Launch& launch) {
  static constexpr std::int64_t kPiece = 2048;  // elements, which stay in the first-level cache
  const auto look_up = [&](float* floats, std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i) {
      const Row out = plan.rows.row(0, i);
      const std::int64_t id = plan.rows.row(1, i).integer();
      for (std::int64_t first = 0; first < plan.length; first += kPiece) {
        const std::int64_t count = std::min(kPiece, plan.length - first);
        float* const result = cpu::place_for(out.from(first), floats);
        cpu::read_weights(result, plan.table, id, first, count);
        cpu::write_floats(out.from(first), result, count);
      }
    }
  };
  cpu::for_each_row(launch.context, plan.rows.numel, plan.length, std::min(plan.length, kPiece),
                    look_up);
}
