#include "common/api/store_comparison.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <optional>
#include <stdexcept>
#include <string_view>
#include <utility>
#include <vector>

#include "common/api/topic_pattern.h"

namespace millrace::api {
namespace {

using Outcome = StoreChange::Outcome;
using Role = Meaning::Role;
using Reason = std::optional<std::string>;

constexpr std::string_view kReset = "reprocess the input with spec.reprocess or `millrace reset`";

std::string from_to(std::string_view what, const auto& before, const auto& after) {
  return fmt::format("its {} would change from {} to {}", what, before, after);
}

std::string listed(const auto& names) { return fmt::to_string(fmt::join(names, ", ")); }

bool has_role(const Store& store, Role role) { return store.meaning && store.meaning->role == role; }

// Each is a topic or a pattern. Two patterns are told apart only by how their topics' names start.
bool may_be_same_topic(const std::string& one, const std::string& other) {
  const bool is_pattern = TopicPattern::is_name(one);
  const bool is_other_pattern = TopicPattern::is_name(other);
  if (one == other || (!is_pattern && !is_other_pattern)) return one == other;
  try {
    if (!is_pattern) return TopicPattern(other).matches(one);
    if (!is_other_pattern) return TopicPattern(one).matches(other);
    const std::string start = TopicPattern(one).prefix();
    const std::string other_start = TopicPattern(other).prefix();
    return start.starts_with(other_start) || other_start.starts_with(start);
  } catch (const std::invalid_argument&) {
    return false;
  }
}

bool has_topic(const std::set<std::string>& topics, const std::string& topic) {
  return topics.contains(topic) ||
         std::ranges::any_of(topics, [&](const std::string& each) { return may_be_same_topic(each, topic); });
}

bool overlap(const std::set<std::string>& one, const std::set<std::string>& other) {
  return std::ranges::any_of(one, [&](const std::string& topic) { return has_topic(other, topic); });
}

// Whether a source gains topics among those that `read` stands for.
bool takes_more_of(const std::string& read, const std::set<std::string>& before, const std::set<std::string>& after) {
  return std::ranges::any_of(after, [&](const std::string& origin) {
    if (before.contains(origin) || !may_be_same_topic(origin, read)) return false;
    return !has_topic(before, TopicPattern::is_name(origin) ? read : origin);
  });
}

// The users' topics and patterns that any version has read.
std::set<std::string> topics_read(const TopologyDescription& stored) {
  std::set<std::string> topics = stored.past_inputs;
  for (const auto& [name, part] : stored.subtopologies) {
    for (const auto& [topic, input] : part.inputs) {
      if (!input.repartition) topics.insert(topic);
    }
  }
  return topics;
}

// The retention is empty where it does not matter, or was not recorded.
std::pair<std::string_view, std::string_view> step_and_retention(std::string_view words) {
  const std::size_t end = words.find(kBeforeRetention);
  if (end == std::string_view::npos) return {words, ""};
  return {words.substr(0, end), words.substr(end + kBeforeRetention.size())};
}

Reason change_of_step(const Meaning& stored, const Meaning& next) {
  const auto [step, retention] = step_and_retention(stored.step);
  const auto [next_step, next_retention] = step_and_retention(next.step);
  if (step != next_step) return from_to("step", step, next_step);
  if (retention.empty() || next_retention.empty() || retention == next_retention) return std::nullopt;
  return from_to("retention, which includes the grace,", retention, next_retention) +
         ", and it has no changelog to be restored from";
}

Reason change_of_bytes(const Store& stored, const Store& next) {
  if (stored.kind != next.kind) return from_to("kind", stored.kind, next.kind);
  if (stored.windows != next.windows) return from_to("windows", stored.windows, next.windows);
  if (stored.key_format != next.key_format) return from_to("key format", stored.key_format, next.key_format);
  if (stored.value_format != next.value_format) return from_to("value format", stored.value_format, next.value_format);
  if (stored.logged != next.logged)
    return fmt::format("its changelog would be switched {}", next.logged ? "on" : "off");
  if (stored.partitions != 0 && next.partitions != 0 && stored.partitions != next.partitions) {
    return from_to("number of partitions", stored.partitions, next.partitions);
  }
  return stored.meaning && next.meaning ? change_of_step(*stored.meaning, *next.meaning) : std::nullopt;
}

// With no input in common, no committed offset says which records the state reflects. Another input may also have
// other keys, or partition them differently.
Reason change_of_input(const Store& stored, const Store& next) {
  if (stored.meaning && next.meaning) {
    const Meaning& before = *stored.meaning;
    const Meaning& after = *next.meaning;
    if (!overlap(before.origins, after.origins)) return from_to("input", listed(before.origins), listed(after.origins));
    if (!before.placed_by.empty() && before.placed_by == after.placed_by) return std::nullopt;
    if (!before.placed_by.empty() && !after.placed_by.empty() && overlap(stored.inputs, next.inputs)) {
      return fmt::format("its keys would be partitioned by the {}, and were by the {}", after.placed_by,
                         before.placed_by);
    }
  }
  if (overlap(stored.inputs, next.inputs)) return std::nullopt;
  return from_to("input", listed(stored.inputs), listed(next.inputs));
}

// `unmissed` says that no entry has changed since a field was dropped.
Reason change_of_fields(const Meaning& stored, const Meaning& next, bool unmissed) {
  const bool subtracts = next.role == Role::kDerived;
  for (const auto& [name, field] : next.fields) {
    const auto found = stored.fields.find(name);
    const bool is_new = found == stored.fields.end() || (found->second.dropped && !unmissed);
    if (field.dropped || (found == stored.fields.end() && !subtracts)) continue;
    if (is_new && subtracts) return fmt::format("the new field {} would subtract rows that it never added", name);
    const FieldMeaning& before = found->second;
    constexpr std::string_view kRename = ", and a field with a new name would start empty";
    if (before.function != field.function) {
      return fmt::format("field {} would go on as {} from what it holds as {}{}", name, field.function, before.function,
                         subtracts ? "" : kRename);
    }
    const auto differ = [](const std::string& one, const std::string& other) {
      return !one.empty() && !other.empty() && one != other;
    };
    if (subtracts && differ(before.expressions, field.expressions)) {
      return fmt::format("field {} would subtract other values than it added", name);
    }
    if (differ(before.measure, field.measure)) {
      return fmt::format("field {} would compare new records with what another expression gave{}", name, kRename);
    }
    if (is_new && before.keeps_rows) {
      return fmt::format("field {} was removed, and would come back to a part of its values{}", name, kRename);
    }
  }
  return std::nullopt;
}

// What the user should know of a store that is kept.
std::vector<std::string> remarks_on(const Meaning& stored, const Meaning& next) {
  std::vector<std::string> remarks;
  bool edited = !same_recipe(stored.recipe, next.recipe) || stored.origins != next.origins;
  for (const auto& [name, field] : next.fields) {
    const auto found = stored.fields.find(name);
    if (found == stored.fields.end()) {
      remarks.push_back(fmt::format("field {} starts empty", name));
    } else {
      edited = edited || found->second.expressions != field.expressions;
    }
  }
  if (edited && next.role != Role::kDerived && next.role != Role::kPart) {
    remarks.emplace_back("the edited steps apply from now on");
  }
  return remarks;
}

class StoreComparison {
 public:
  StoreComparison(const TopologyDescription& stored, const TopologyDescription& next,
                  const std::set<std::string>& unmissed)
      : stored_(stored),
        next_(next),
        unmissed_(unmissed),
        read_(topics_read(stored)),
        before_(live_stores(stored)),
        after_(live_stores(next)) {}

  std::map<std::string, StoreChange> run() && {
    for (const std::string& name : after_) decide(name);
    for (const auto& [name, change] : changes_) {
      if (!change.from.empty()) continued_.insert(change.from);
    }
    std::set<std::string> twins;
    for (const std::string& name : after_) {
      StoreChange& change = changes_.at(name);
      if (change.from.empty() && next_.stores.at(name).meaning) check_new_store(name, change, twins);
    }
    for (const std::string& name : before_) {
      if (continued_.contains(name)) continue;
      StoreChange& change = changes_.try_emplace(name, removal_of(stored_.stores.at(name))).first->second;
      if (change.outcome == Outcome::kRefused || twins.contains(name)) continue;
      if (const Reason why = why_results_are_lost(name)) change = {Outcome::kRefused, change.from, *why};
    }
    return std::move(changes_);
  }

 private:
  [[nodiscard]] bool has_state(const std::string& name) const {
    return before_.contains(name) || (unmissed_.contains(name) && stored_.stores.contains(name));
  }

  [[nodiscard]] static std::string renamed_from(const Store& store) {
    return store.meaning ? store.meaning->renamed_from : "";
  }

  // The store of `stored` that `name` goes on from, or why there can be none.
  [[nodiscard]] StoreChange find_source(const std::string& name) const {
    const Store& store = next_.stores.at(name);
    const std::string earlier = renamed_from(store);
    const auto claims = [&](const std::string& wanted) {
      return std::ranges::count_if(after_,
                                   [&](const auto& each) { return renamed_from(next_.stores.at(each)) == wanted; });
    };
    const auto refused = [&](const std::string& problem) {
      return StoreChange{Outcome::kRefused, "", fmt::format("store {} is renamedFrom {}, {}", name, earlier, problem)};
    };
    if (has_state(name)) {
      const Store& same = stored_.stores.at(name);
      const bool is_done = earlier == name || same.lineage.was == earlier || renamed_from(same) == earlier;
      if (is_done || !has_state(earlier)) return {.from = name};
    }
    if (has_state(earlier)) {
      if (!after_.contains(earlier) && claims(earlier) == 1) return {.from = earlier};
      return refused("whose state another store has too. Only one can keep it; a name is free one version later");
    }
    // The rename is being undone.
    for (const std::string& other : before_) {
      if (renamed_from(stored_.stores.at(other)) == name && !after_.contains(other) && claims(other) == 0) {
        return {.from = other};
      }
    }
    if (earlier.empty() || stored_.subtopologies.empty() || has_role(store, Role::kPart)) return {};
    return refused(
        fmt::format("but the app has no such store{}{}. Correct the name, or remove renamedFrom to start "
                    "without that state",
                    before_.empty() ? "" : ", only ", listed(before_)));
  }

  // Whether the rows before `next` are the very ones that were before `stored`. That may be null.
  bool has_same_rows_above(const Meaning* stored, const Meaning& next) {
    std::vector<std::string> sources;
    for (const std::string& above : next.above) sources.push_back(decide(above).from);
    return stored != nullptr ? sources == stored->above : std::ranges::count(sources, "") == 0;
  }

  // Whether it goes with other stores or inputs, and those are new.
  bool starts_with_others(const Store& stored, const Store& next) {
    if (has_role(next, Role::kPart)) return decide(next.meaning->part_of).from.empty();
    // A queue is empty once its task is idle, which the change then waits for.
    if (has_role(next, Role::kQueue) && has_role(stored, Role::kQueue)) {
      return !overlap(stored.meaning->origins, next.meaning->origins);
    }
    return has_role(next, Role::kHeld) && !next.meaning->part_of.empty() &&
           !has_same_rows_above(stored.meaning ? &*stored.meaning : nullptr, *next.meaning);
  }

  Reason why_misread(const std::string& from, const Store& next) {
    const Store& stored = stored_.stores.at(from);
    if (Reason why = change_of_bytes(stored, next)) return why;
    if (Reason why = has_role(next, Role::kPart) ? std::nullopt : change_of_input(stored, next)) return why;
    if (!next.meaning) return std::nullopt;
    const Meaning& after = *next.meaning;
    const Meaning* before = stored.meaning ? &*stored.meaning : nullptr;
    if (after.role == Role::kDerived && !has_same_rows_above(before, after)) {
      return fmt::format("it was made from other rows than {} will hold", listed(after.above));
    }
    if (before == nullptr) return std::nullopt;
    if (after.role == Role::kDerived && !same_recipe(before->recipe, after.recipe)) {
      return fmt::format(
          "the steps that make it from the rows of {} would change, and so would take back what they "
          "never gave",
          listed(after.above));
    }
    for (const std::string& topic : read_) {
      if (after.role == Role::kTopic && takes_more_of(topic, before->origins, after.origins)) {
        return fmt::format("it would lack the rows that the app has already read from {}", topic);
      }
    }
    return change_of_fields(*before, after, before_.contains(from) && unmissed_.contains(from));
  }

  [[nodiscard]] bool was_read(const std::string& topic) const { return has_topic(read_, topic); }

  StoreChange as_new(const Store& store) {
    StoreChange empty{.outcome = Outcome::kStartsEmpty};
    if (has_role(store, Role::kPart)) {
      return decide(store.meaning->part_of).outcome == Outcome::kFilled ? StoreChange{.outcome = Outcome::kFilled}
                                                                        : empty;
    }
    if (has_role(store, Role::kTopic)) return {empty.outcome, "", "it reads " + listed(store.meaning->origins)};
    const auto has_rows = [this](const std::string& above) {
      const StoreChange& change = decide(above);
      return !change.from.empty() || change.outcome == Outcome::kFilled;
    };
    if (!has_role(store, Role::kDerived) || std::ranges::none_of(store.meaning->above, has_rows)) return empty;
    return {Outcome::kFilled, "", "from " + listed(store.meaning->above)};
  }

  static std::string remedy_for(const Store& store) {
    if (has_role(store, Role::kTopic) || has_role(store, Role::kHeld)) return fmt::format("Undo that, or {}", kReset);
    return fmt::format("Undo that; or rename the store, which {}; or {}",
                       has_role(store, Role::kDerived) ? "fills it anew" : "starts it empty", kReset);
  }

  StoreChange judge(const std::string& name) {
    const Store& store = next_.stores.at(name);
    StoreChange change = find_source(name);
    if (change.outcome == Outcome::kRefused) return change;
    if (change.from.empty() || starts_with_others(stored_.stores.at(change.from), store)) return as_new(store);
    if (const Reason why = why_misread(change.from, store)) {
      if (!before_.contains(change.from)) return as_new(store);
      return {Outcome::kRefused, change.from,
              fmt::format("the state in store {} would be misread: {}. {}", name, *why, remedy_for(store))};
    }
    const std::optional<Meaning>& before = stored_.stores.at(change.from).meaning;
    std::vector<std::string> remarks;
    if (before && store.meaning) remarks = remarks_on(*before, *store.meaning);
    if (!store.logged) remarks.emplace_back("it has no changelog, so it goes on only from what a worker's disk has");
    if (change.from != name) remarks.insert(remarks.begin(), "it was " + change.from);
    change.why = fmt::to_string(fmt::join(remarks, "; "));
    return change;
  }

  const StoreChange& decide(const std::string& name) {
    // Entered first, so that a damaged description cannot lead round in a circle.
    const auto [entry, is_new] = changes_.try_emplace(name, StoreChange{.outcome = Outcome::kStartsEmpty});
    if (is_new && after_.contains(name)) entry->second = judge(name);
    return entry->second;
  }

  [[nodiscard]] bool is_kept(const std::string& name) const {
    const auto found = changes_.find(name);
    return found != changes_.end() && !found->second.from.empty();
  }

  // A store that goes, and that differs from this new one only in the flow that it is named after.
  [[nodiscard]] std::string twin_of(const Store& store) const {
    const Meaning& meaning = *store.meaning;
    if (meaning.default_name.empty() || meaning.role == Role::kPart || meaning.role == Role::kQueue) return "";
    for (const std::string& name : before_) {
      const Store& other = stored_.stores.at(name);
      if (continued_.contains(name) || after_.contains(name) || !name.ends_with("-" + meaning.default_name) ||
          change_of_bytes(other, store)) {
        continue;
      }
      if (!other.meaning) return name;
      if (other.meaning->default_name == meaning.default_name && overlap(other.meaning->origins, meaning.origins)) {
        return name;
      }
    }
    return "";
  }

  [[nodiscard]] Reason why_not_filled(const Meaning& meaning) const {
    if (!meaning.unfillable.empty() && std::ranges::any_of(meaning.above, [&](auto& each) { return is_kept(each); })) {
      return meaning.unfillable;
    }
    for (const std::string& name : after_) {
      const std::optional<Meaning>& other = next_.stores.at(name).meaning;
      if (!other || !is_kept(name) || std::ranges::count(meaning.above, name) > 0) continue;
      if (meaning.below.contains(name)) return fmt::format("store {} would take those rows a second time", name);
      if (other->role == Role::kDerived && other->part_of == meaning.part_of) {
        return fmt::format("it shares its groupBy with store {}, which has those rows already", name);
      }
    }
    return std::nullopt;
  }

  void check_new_store(const std::string& name, StoreChange& change, std::set<std::string>& twins) const {
    const Store& store = next_.stores.at(name);
    const Meaning& meaning = *store.meaning;
    if (change.outcome == Outcome::kRefused) return;
    std::string why;
    const auto read = std::ranges::find_if(meaning.origins, [this](const auto& topic) { return was_read(topic); });
    // With no store above it, only the topics have the rows that it is made from.
    const bool needs_topics = meaning.role == Role::kTopic || (meaning.role == Role::kDerived && meaning.above.empty());
    if (needs_topics && read != meaning.origins.end()) {
      why = fmt::format(
          "the new store {} would lack the rows that the app has already read from {}. If it had "
          "another name, give that as renamedFrom; otherwise {}",
          name, *read, kReset);
    } else if (change.outcome == Outcome::kFilled && meaning.role == Role::kDerived) {
      const Reason obstacle = why_not_filled(meaning);
      if (!obstacle) return;
      why = fmt::format("the new store {} cannot be filled from the rows of {}: {}. Undo that, or {}", name,
                        listed(meaning.above), *obstacle, kReset);
    }
    if (const std::string twin = twin_of(store); !twin.empty()) {
      twins.insert(twin);
      // The stores of one step have its name and a suffix.
      const std::size_t suffix =
          meaning.default_name.size() - std::min(meaning.default_name.size(), meaning.default_name.find('-'));
      why = fmt::format(
          "store {} would start without the state of {}, since its flow has another name. To keep that, "
          "write `store: {{renamedFrom: {}}}` in {}; to start empty, give the store a name of its own",
          name, twin, twin.substr(0, twin.size() - suffix), meaning.place);
    }
    if (!why.empty()) change = {Outcome::kRefused, "", std::move(why)};
  }

  static StoreChange removal_of(const Store& store) {
    return {Outcome::kRemoved, "", has_role(store, Role::kHeld) ? "the results that wait in it are not sent" : ""};
  }

  // Of a store that goes, while the steps on both sides of it stay.
  [[nodiscard]] Reason why_results_are_lost(const std::string& name) const {
    const Store& store = stored_.stores.at(name);
    if (!has_role(store, Role::kHeld)) return std::nullopt;
    const Meaning& meaning = *store.meaning;
    const auto goes_on = [this](const std::string& other) { return continued_.contains(other); };
    if (!meaning.part_of.empty() && !std::ranges::all_of(meaning.above, goes_on)) return std::nullopt;
    const auto below = std::ranges::find_if(meaning.below, goes_on);
    // A description does not list the routes, so one counts as staying while its input does.
    const auto sink = std::ranges::find_if(meaning.sinks, [&](const std::string& topic) {
      return topic.ends_with('*') ? overlap(meaning.origins, next_.users_topics) : next_.users_topics.contains(topic);
    });
    if (below == meaning.below.end() && sink == meaning.sinks.end()) return std::nullopt;
    return fmt::format(
        "the results that wait in store {} ({}) would never reach {}. Keep that step, with renamedFrom "
        "if its store has another name; or {}",
        name, meaning.place, below != meaning.below.end() ? "store " + *below : "topic " + *sink, kReset);
  }

  const TopologyDescription& stored_;
  const TopologyDescription& next_;
  const std::set<std::string>& unmissed_;
  std::set<std::string> read_;
  std::set<std::string> before_;
  std::set<std::string> after_;
  std::map<std::string, StoreChange> changes_;
  std::set<std::string> continued_;  // By their names in `stored_`.
};

}  // namespace

std::set<std::string> live_stores(const TopologyDescription& description) {
  std::set<std::string> names;
  for (const auto& [name, part] : description.subtopologies) names.insert(part.stores.begin(), part.stores.end());
  std::erase_if(names, [&](const std::string& name) { return !description.stores.contains(name); });
  return names;
}

bool same_recipe(const Recipe& one, const Recipe& other) {
  return one.steps == other.steps &&
         (one.expressions.empty() || other.expressions.empty() || one.expressions == other.expressions);
}

bool has_other_fields(const Store& stored, const Store& next) {
  const auto names = [](const Meaning& meaning) {
    std::set<std::string> in_use;
    for (const auto& [name, field] : meaning.fields) {
      if (!field.dropped) in_use.insert(name);
    }
    return in_use;
  };
  return stored.meaning && next.meaning && names(*stored.meaning) != names(*next.meaning);
}

std::map<std::string, StoreChange> compare_stores(const TopologyDescription& stored, const TopologyDescription& next,
                                                  const std::set<std::string>& unmissed) {
  return StoreComparison(stored, next, unmissed).run();
}

}  // namespace millrace::api
