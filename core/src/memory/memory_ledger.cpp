#include "core/src/memory/memory_ledger.h"

#include "core/src/base/message.h"

namespace plait::detail {

void MemoryLedger::throw_out_of_memory(const char* memory, std::size_t bytes) const try {
  const std::string remedy = limit == CachingAllocator::kNoLimit
                                 ? "free some tensors"
                                 : join_text("free some tensors or raise the limit of ", limit);
  fail(ErrorCode::OutOfMemory, "allocate", "no ", memory, " memory for ", bytes, " bytes, with ",
       stats_.allocated_bytes, " in use; ", remedy);
} catch (const std::bad_alloc&) {
  throw_heap_exhausted("allocate");
}

AllocatorStats LedgerAllocator::stats() const {
  const std::lock_guard lock(mutex_);
  return ledger_.stats();
}

std::size_t LedgerAllocator::get(std::size_t MemoryLedger::*limit) const {
  const std::lock_guard lock(mutex_);
  return ledger_.*limit;
}

void LedgerAllocator::set(std::size_t MemoryLedger::*limit, std::size_t bytes) {
  const std::lock_guard lock(mutex_);
  ledger_.*limit = bytes;
  shrink_to_limits();
}

}  // namespace plait::detail
