#include <algorithm>

#include "core/src/backend/backend.h"
#include "cpu/copy/conversion.h"
#include "cpu/ops/kernels.h"
#include "cpu/runtime/workers.h"

template <>
void plait::detail::CpuBackend::run(const GeneratePlan& plan, const Launch& launch) {
  static constexpr std::int64_t kPiece = 1024;  // elements, which stay in the first-level cache
  const cpu::GenerateKernel kernel = cpu::generate_kernel(plan);
  const cpu::Conversion conversion(plan.type, plan.out.dtype);
  const cpu::ByteWorkers workers(launch.context, 8 * static_cast<double>(plan.count),
                                 ceil_div(plan.count, kPiece), kPiece * sizeof(double));
  workers.for_each(plan.count, 8 * kPiece,
                   [&](std::byte* buffer, std::int64_t begin, std::int64_t end) {
                     for (std::int64_t first = begin; first < end; first += kPiece) {
                       const std::int64_t count = std::min(kPiece, end - first);
                       std::byte* const out = plan.out.from(first).data;
                       kernel(conversion.empty() ? out : buffer, plan, first, count);
                       if (!conversion.empty()) conversion(out, buffer, count);
                     }
                   });
}
