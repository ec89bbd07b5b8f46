#include "handles.h"

#include <pthread.h>

#include <mutex>
#include <new>
#include <unordered_map>

namespace plait::c {
namespace {

// A count, or a handle that a binding has cut to 32 bits, is then no handle. Yet a double, which is
// all that some languages have, holds the first 9e15 exactly.
constexpr plait_handle kFirstHandle = plait_handle{1} << 32;

struct Entry {
  std::shared_ptr<void> object;
  std::string_view kind;
};

/// No object is destroyed under the lock, since a deleter may call plait.
struct Table {
  const Entry& at(plait_handle handle, std::string_view expected) const {
    const auto found = entries.find(handle);
    if (found != entries.end()) return found->second;
    const bool was_given = handle >= kFirstHandle && handle < next;
    throw BadHandle(join_text("expected ", expected, ", but ", handle,
                              was_given ? " has been released" : " is no handle"));
  }

  std::mutex mutex;
  std::unordered_map<plait_handle, Entry> entries;
  plait_handle next = kFirstHandle;
};

// Never destroyed, as finalizers release handles after `main`. A forked child must not inherit the
// lock from a thread that it does not have.
Table& table() {
  alignas(Table) static std::byte memory[sizeof(Table)];
  static Table* const made = [] {
    const auto unlock = [] { table().mutex.unlock(); };
    pthread_atfork([] { table().mutex.lock(); }, unlock, unlock);
    return new (memory) Table;
  }();
  return *made;
}

[[maybe_unused]] const Table& made_before_any_fork = table();

}  // namespace

plait_handle add_object(const std::shared_ptr<void>& object, std::string_view kind) {
  const std::lock_guard lock(table().mutex);
  table().entries.emplace(table().next, Entry{object, kind});
  return table().next++;
}

std::shared_ptr<void> find_object(plait_handle handle, std::string_view kind) {
  const std::lock_guard lock(table().mutex);
  const Entry& entry = table().at(handle, kind);
  if (entry.kind == kind) return entry.object;
  throw BadHandle(join_text("expected ", kind, ", but ", handle, " is ", entry.kind));
}

}  // namespace plait::c

using namespace plait::c;

plait_status plait_release(plait_handle handle) {
  return guard(__func__, [&] {
    if (handle == 0) return;
    std::shared_ptr<void> outlives_the_lock;
    const std::lock_guard lock(table().mutex);
    outlives_the_lock = table().at(handle, "a handle").object;
    table().entries.erase(handle);
  });
}

uint64_t plait_handle_count() {
  const std::lock_guard lock(table().mutex);
  return table().entries.size();
}
