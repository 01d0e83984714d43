#pragma once

#include <functional>
#include <vector>

#include "worker/engine/processors/processor.h"
#include "worker/engine/processors/tables.h"

namespace millrace::processors {

Step pass_through();  // Merges, and the like.
Step filter(Predicate keep);
Step map_values(Function map);
Step peek(std::function<void(const Record&)> look);

// Each function may be empty, and each sees the record as it arrived. A new key ends the record's window.
struct Mapping {
  Function key;
  Function value;
  Function headers;  // Gives a map of strings, bytes or nulls, which replaces the headers.
  std::function<Millis(const Record&)> timestamp;
};
Step map(Mapping mapping);

// `each` gives a list, or null for none. `key` and `value` see one item of it; without them the key stays and the
// item is the value. A failure on any item sends none of them.
using ItemFunction = std::function<Value(const Record&, const Value& item)>;
Step flat_map(Function each, ItemFunction key, ItemFunction value);

// Forwards to the branch of the first predicate that holds. An empty predicate always holds.
Step branch(std::vector<Predicate> branches);

// Per key, drops a record whose id was let through within `within` of its timestamp.
StoreSpec dedupe_store(std::string name, serde::FormatPtr key_format, Millis within);
Step dedupe(Function id, Millis within, StoreSpec store);

}  // namespace millrace::processors
