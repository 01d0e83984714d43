#include "common/api/lineage.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <utility>

#include "common/api/store_comparison.h"

namespace millrace::api {
namespace {

const std::string& storage_of(const std::string& name, const Store& store) {
  return store.lineage.stored_as.empty() ? name : store.lineage.stored_as;
}

// By the name that each is kept under.
std::map<std::string, const Store*> by_storage(const TopologyDescription& description) {
  std::map<std::string, const Store*> stores;
  for (const auto& [name, store] : description.stores) stores[storage_of(name, store)] = &store;
  return stores;
}

bool has_dropped_fields(const Store& store) {
  return store.meaning &&
         std::ranges::any_of(store.meaning->fields, [](const auto& field) { return field.second.dropped; });
}

// One that is below filled stores alone gets its rows from them.
bool needs_own_fill(const Store& store, const Change& change) {
  return store.meaning && store.meaning->role == Meaning::Role::kDerived &&
         std::ranges::any_of(store.meaning->above,
                             [&](const auto& name) { return !change.stores.at(name).from.empty(); });
}

}  // namespace

TopologyDescription with_lineage(const TopologyDescription& stored, TopologyDescription next, const Change& change,
                                 const std::string& generation) {
  if (stored.subtopologies.empty()) return next;
  std::set<std::string> taken = stored.past_storage;
  for (const auto& [name, store] : stored.stores) taken.insert(storage_of(name, store));
  std::map<std::string, std::string> fills;  // Stores that are filled through one step share theirs.
  for (auto& [name, store] : next.stores) {
    const std::string& from = change.stores.at(name).from;
    std::string storage = name;
    if (from.empty()) {
      for (int number = 2; taken.contains(storage) || (storage != name && next.stores.contains(storage)); ++number) {
        storage = fmt::format("{}-{}", name, number);
      }
      taken.insert(storage);
      store.lineage = {};
      if (needs_own_fill(store, change)) {
        store.lineage.fill = fills.try_emplace(store.meaning->part_of, generation + " " + storage).first->second;
      }
    } else {
      const Store& before = stored.stores.at(from);
      storage = storage_of(from, before);
      store.lineage = {.was = from == name ? before.lineage.was : from, .fill = before.lineage.fill};
    }
    if (storage != name) store.lineage.stored_as = std::move(storage);
  }
  return next;
}

TopologyDescription with_past(const TopologyDescription& stored, TopologyDescription next) {
  const std::map<std::string, const Store*> earlier = by_storage(stored);
  std::set<std::string> in_use;
  for (auto& [name, store] : next.stores) {
    const auto found = earlier.find(*in_use.insert(storage_of(name, store)).first);
    if (found == earlier.end() || !found->second->meaning || !store.meaning) continue;
    for (auto [field, meaning] : found->second->meaning->fields) {
      meaning.dropped = true;
      store.meaning->fields.try_emplace(field, std::move(meaning));
    }
    if (has_dropped_fields(store)) store.lineage.left_at = found->second->lineage.left_at;
  }
  next.past_storage = stored.past_storage;
  for (const auto& [name, store] : stored.stores) {
    if (in_use.contains(storage_of(name, store))) continue;
    if (!next.stores.try_emplace(name, store).second) next.past_storage.insert(storage_of(name, store));
  }
  next.past_inputs = stored.past_inputs;
  for (const auto& [name, part] : stored.subtopologies) {
    for (const auto& [topic, input] : part.inputs) {
      const auto reads_it = [&topic = topic](const auto& other) { return other.second.inputs.contains(topic); };
      if (!input.repartition && std::ranges::none_of(next.subtopologies, reads_it)) next.past_inputs.insert(topic);
    }
  }
  next.repartition_topics.insert(stored.repartition_topics.begin(), stored.repartition_topics.end());
  next.own_topics.insert(stored.own_topics.begin(), stored.own_topics.end());
  return next;
}

std::set<std::string> stores_left_behind(const TopologyDescription& stored, const TopologyDescription& recorded) {
  const std::set<std::string> before = live_stores(stored);
  const std::set<std::string> after = live_stores(recorded);
  const std::map<std::string, const Store*> earlier = by_storage(stored);
  std::set<std::string> names;
  for (const auto& [name, store] : recorded.stores) {
    const auto found = earlier.find(storage_of(name, store));
    if (!store.meaning || found == earlier.end()) continue;
    // The mark of the first field to be dropped stands, since that one has missed all that came after it.
    const bool drops_a_first_field = has_dropped_fields(store) && !has_dropped_fields(*found->second);
    if (after.contains(name) ? drops_a_first_field : before.contains(name)) names.insert(name);
  }
  return names;
}

}  // namespace millrace::api
