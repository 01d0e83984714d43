#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "worker/plan/steps.h"
#include "worker/plan/stores.h"

// What follows from the kind of an aggregate's field.
namespace millrace::topology {

// Each update of a list copies it, and sends all of it on.
inline constexpr std::size_t kMaxListedValues = 10'000;

// As a manifest spells it.
std::string_view name_of(FieldKind kind);

// What a field remembers beside its result.
enum class FieldMemory : std::uint8_t {
  kFixed,  // A number or two, in the group's entry.
  kList,   // What each value of its list was chosen by, in the group's entry.
  // The others are rows of the aggregate's store of values.
  kDistinct,
  kSketch,
  kHistogram,
  kOrdered,  // Every row of a grouped table, since any may be needed once a better one has left.
};
FieldMemory memory_of(FieldKind kind, bool of_table);
inline bool has_rows(FieldMemory memory) { return memory != FieldMemory::kFixed && memory != FieldMemory::kList; }

// Whether a field breaks ties by the order in which its records arrive.
bool breaks_ties_by_arrival(const AggregateFunction& function);

// Throws BuildError for fields that cannot be computed.
void check_fields(const Origin& at, const Fields& fields);

inline std::string values_store_name(const std::string& store) { return store + "-values"; }

// The store for the rows of `step`'s fields. Where windows keep their bounds, it is a window store whose rows expire
// with them. A session that grows must keep its oldest rows, so those are in a key-value store and are erased.
StoreSpec values_store(std::string name, steps::Aggregate::Input input, const std::optional<Windows>& windows);

}  // namespace millrace::topology
