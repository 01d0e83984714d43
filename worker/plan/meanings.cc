#include "worker/plan/meanings.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "common/api/store_comparison.h"
#include "worker/plan/fills.h"
#include "worker/plan/names.h"
#include "worker/plan/step_meaning.h"

namespace millrace::topology {
namespace {

using Names = std::set<std::string>;
using Role = api::Meaning::Role;

// Where records come from.
struct Provenance {
  Names origins;
  Names through;
  Names placed_by;

  void add(const Provenance& other) {
    origins.insert(other.origins.begin(), other.origins.end());
    through.insert(other.through.begin(), other.through.end());
    placed_by.insert(other.placed_by.begin(), other.placed_by.end());
  }
};

// The steps on one side of a point in the plan, as far as the nearest stores.
struct Stretch {
  api::Recipe recipe;
  std::vector<std::string> stores;
  Names sinks;
};

// A timed store's segments follow its retention, so a copy on the disk is dropped when that changes.
std::string retention_in_words(const state::StoreDefinition& store) {
  const bool is_on_disk = store.engine == state::StoreEngine::kRocksDb || store.open_engine;
  if (!store.schema().timed() || store.logged || !is_on_disk) return "";
  return fmt::format("{}{}ms", api::kBeforeRetention, store.retention_ms);
}

class Meanings {
 public:
  explicit Meanings(const LogicalPlan& plan) : plan_(plan), facts_(plan.nodes.size()) {
    for (NodeId id = 0; id < plan.nodes.size(); ++id) {
      facts_[id].step = meaning_of(plan, plan.nodes[id]);
      for (const Edge& edge : plan.nodes[id].children) link(id, edge);
    }
    for (const PlacedRepartition& repartition : plan.repartitions) {
      link(repartition.sink, {repartition.source});
      facts_[repartition.source].repartition = &repartition;
    }
    find_owners();
    const std::vector<NodeId> order = parents_first();
    for (const NodeId id : order) look_back(id);
    for (auto id = order.rbegin(); id != order.rend(); ++id) look_ahead(*id);
  }

  void add_to(api::TopologyDescription& description) const {
    std::map<NodeId, std::string> first_filled;  // By the step that fills them.
    for (auto& [name, store] : description.stores) {
      const NodeId owner = owners_.at(name);
      api::Meaning& meaning = store.meaning.emplace(meaning_of_store(name, owner));
      if (meaning.role != Role::kDerived) continue;
      const FillEntry entry = fill_entry_of(plan_, owner).value();
      meaning.part_of = first_filled.try_emplace(entry.node, name).first->second;
      meaning.unfillable = why_unfillable(plan_, entry);
    }
    for (const PlacedRepartition& repartition : plan_.repartitions) {
      description.passages[repartition.topic.topic] = passage_of(repartition);
    }
  }

 private:
  struct Facts {
    StepMeaning step;
    std::vector<std::pair<Port, NodeId>> parents;
    std::vector<NodeId> children;
    const PlacedRepartition* repartition = nullptr;  // At its source.
    std::string store;                               // The one that the others of the node go with; or empty.
    Provenance provenance;
    Stretch made_by;  // With the node itself.
    Stretch output;   // As its children see it.
    Stretch beyond;   // Its children, and what follows them.
    Stretch input;    // As its parents see it.
  };

  void link(NodeId parent, const Edge& edge) {
    facts_[parent].children.push_back(edge.child);
    facts_[edge.child].parents.emplace_back(edge.port, parent);
  }

  // A step reads only stores of the steps before it, unless it is a user's processor.
  void find_owners() {
    for (const bool processors : {false, true}) {
      for (NodeId id = 0; id < plan_.nodes.size(); ++id) {
        if (plan_.nodes[id].is<steps::Process>() != processors) continue;
        for (const std::string& store : plan_.nodes[id].stores) {
          if (plan_.is_global(store) || !owners_.try_emplace(store, id).second) continue;
          if (facts_[id].store.empty()) facts_[id].store = store;
        }
      }
    }
    for (const LogicalTable& table : plan_.tables) {
      if (!table.store.empty()) facts_[table.node].store = table.store;
    }
  }

  [[nodiscard]] std::vector<NodeId> parents_first() const {
    std::vector<NodeId> order;
    std::vector<std::size_t> waits_for;
    for (NodeId id = 0; id < facts_.size(); ++id) {
      waits_for.push_back(facts_[id].parents.size());
      if (facts_[id].parents.empty()) order.push_back(id);
    }
    for (std::size_t next = 0; next < order.size(); ++next) {
      for (const NodeId child : facts_[order[next]].children) {
        if (--waits_for[child] == 0) order.push_back(child);
      }
    }
    return order;
  }

  [[nodiscard]] bool is_repartition(NodeId id) const {
    return plan_.nodes[id].is<steps::ReadRepartition, steps::WriteRepartition>();
  }

  // Whether what comes after it depends on its store, and no longer on the steps before it.
  [[nodiscard]] bool is_boundary(NodeId id) const {
    const Facts& facts = facts_[id];
    return !facts.store.empty() && facts.step.role != Role::kHeld && facts.step.role != Role::kQueue;
  }

  // The node's own step, with `others` in any order. Each has a label, such as its port.
  [[nodiscard]] Stretch joined(NodeId id, std::vector<std::pair<Port, const Stretch*>> others) const {
    std::ranges::sort(others, {}, [](const auto& other) {
      return std::tie(other.first, other.second->recipe.steps, other.second->recipe.expressions);
    });
    const StepMeaning& step = facts_[id].step;
    std::string steps = fmt::format("{:?} {:?}", plan_.nodes[id].at.kind, step.settings);
    std::string expressions = step.expressions;
    Stretch all;
    for (const auto& [label, other] : others) {
      steps += fmt::format(" {}:{}", label, other->recipe.steps);
      expressions += " " + other->recipe.expressions;
      for (const std::string& store : other->stores) {
        const auto place = std::ranges::find(all.stores, store) - all.stores.begin();
        if (place == std::ssize(all.stores)) all.stores.push_back(store);
        steps += fmt::format("/{}", place);
      }
      all.sinks.insert(other->sinks.begin(), other->sinks.end());
    }
    all.recipe = {checksum(steps), plan_.options.topology_json.empty() ? "" : checksum(expressions)};
    return all;
  }

  [[nodiscard]] Provenance provenance_on(NodeId id, std::optional<Port> only) const {
    Provenance provenance;
    for (const auto& [port, parent] : facts_[id].parents) {
      if (only.value_or(port) == port) provenance.add(facts_[parent].provenance);
    }
    if (const auto* read = plan_.nodes[id].as<steps::ReadTopics>()) {
      for (const std::string& topic : read->source.declared_names()) provenance.origins.insert(topic);
      provenance.placed_by = {"producer"};
    }
    const PlacedRepartition* repartition = facts_[id].repartition;
    if (repartition == nullptr) return provenance;
    provenance.through.insert(repartition->topic.topic);
    if (!repartition->topic.by_default_for.empty()) {
      provenance.placed_by.insert("app");  // That depends on the app's history.
    } else if (!plan_.nodes[id].as<steps::ReadRepartition>()->is_detour) {
      provenance.placed_by = {"app"};
    }
    return provenance;
  }

  void look_back(NodeId id) {
    Facts& facts = facts_[id];
    const Node& node = plan_.nodes[id];
    facts.provenance = provenance_on(id, std::nullopt);
    std::vector<std::pair<Port, const Stretch*>> parents;
    for (const auto& [port, parent] : facts.parents) parents.emplace_back(port, &facts_[parent].output);
    // These change when rows come, and not which.
    const bool only_passes = is_repartition(id) || node.is<steps::Suppress>();
    facts.made_by = only_passes ? *parents.front().second : joined(id, parents);
    if (node.is<steps::ForeignKeyRespond>()) {
      facts.output = facts.made_by;
      facts.output.stores.push_back(facts.store);
      // Subscriptions say nothing of the right rows.
      std::erase_if(parents, [](const auto& parent) { return parent.first != 0; });
      facts.made_by.recipe = joined(id, parents).recipe;
    } else {
      facts.output = is_boundary(id) ? Stretch{.stores = {facts.store}} : facts.made_by;
    }
  }

  void look_ahead(NodeId id) {
    Facts& facts = facts_[id];
    std::vector<std::pair<Port, const Stretch*>> children;
    for (const NodeId child : facts.children) {
      // The conditions of a branch choose its children by their places.
      const bool in_order = plan_.nodes[id].is<steps::Branch>();
      children.emplace_back(in_order ? static_cast<Port>(children.size()) : 0, &facts_[child].input);
    }
    facts.beyond = joined(id, children);
    facts.input = is_boundary(id) ? joined(id, {}) : facts.beyond;
    if (is_boundary(id)) facts.input.stores = {facts.store};
    for (const auto& [name, field] : facts.step.fields) {
      facts.input.recipe.expressions = checksum(facts.input.recipe.expressions + name + field.expressions);
    }
    if (const auto* write = plan_.nodes[id].as<steps::WriteTopic>()) {
      facts.input.sinks.insert(write->sink.route ? write->sink.route->prefix + "*" : write->sink.topic);
    }
  }

  // The step before it, other than a repartition. The node must have one.
  [[nodiscard]] const Node& feeder_of(NodeId id) const {
    do {
      id = facts_[id].parents.front().second;
    } while (is_repartition(id));
    return plan_.nodes[id];
  }

  void refine_table(NodeId owner, api::Meaning& meaning) const {
    const Node& feeder = feeder_of(owner);
    const auto* read = feeder.as<steps::ReadTopics>();
    if (feeder.is<steps::ForeignKeyResolve>()) {
      meaning.role = Role::kDerived;
      meaning.step = "the result of a join by foreign key";
    } else if (read != nullptr && read->of_table && !read->source.start_latest && !read->source.start_time) {
      meaning.role = Role::kTopic;
    }
  }

  [[nodiscard]] Provenance provenance_of_store(const std::string& name, NodeId owner) const {
    const Node& node = plan_.nodes[owner];
    if (const auto* join = node.as<steps::StreamJoin>(); join != nullptr && name != join->pending_store) {
      return provenance_on(owner, name == join->left_store ? 0 : 1);
    }
    Provenance provenance = facts_[owner].provenance;
    for (NodeId id = owner; node.is<steps::Process>() && id < plan_.nodes.size(); ++id) {
      if (std::ranges::count(plan_.nodes[id].stores, name) > 0) provenance.add(facts_[id].provenance);
    }
    return provenance;
  }

  [[nodiscard]] api::Meaning meaning_of_store(const std::string& name, NodeId owner) const {
    const Node& node = plan_.nodes[owner];
    const Facts& facts = facts_[owner];
    Provenance provenance = provenance_of_store(name, owner);
    api::Meaning meaning{.role = facts.step.role,
                         .place = place_of(node.at),
                         .step = facts.step.words,
                         .renamed_from = plan_.stores.at(name).definition.renamed_from,
                         .origins = std::move(provenance.origins),
                         .through = std::move(provenance.through),
                         .placed_by = provenance.placed_by.size() == 1 ? *provenance.placed_by.begin() : ""};
    const std::string by_default = node.at.flow + "-" + node.at.kind;
    if (node.at.name.empty() && !node.is<steps::Process>() &&
        (name == by_default || name.starts_with(by_default + "-"))) {
      meaning.default_name = name.substr(node.at.flow.size() + 1);
    }
    const auto* join = node.as<steps::StreamJoin>();
    if (name != facts.store && !node.is<steps::Process>() && (join == nullptr || name != join->right_store)) {
      meaning.role = Role::kPart;
      meaning.part_of = facts.store;
      meaning.step.clear();  // The other store speaks for both.
      return meaning;
    }
    if (node.is<steps::TableSource>()) refine_table(owner, meaning);
    meaning.step += retention_in_words(plan_.stores.at(name).definition);
    meaning.fields = facts.step.fields;
    meaning.recipe = facts.made_by.recipe;
    meaning.above = facts.made_by.stores;
    meaning.below.insert(facts.beyond.stores.begin(), facts.beyond.stores.end());
    meaning.sinks = facts.beyond.sinks;
    if (node.is<steps::Suppress>() && !meaning.above.empty()) meaning.part_of = meaning.above.front();
    return meaning;
  }

  [[nodiscard]] api::Passage passage_of(const PlacedRepartition& repartition) const {
    const steps::WriteRepartition& write = *plan_.nodes[repartition.sink].as<steps::WriteRepartition>();
    const Node& feeder = feeder_of(repartition.sink);
    const Stretch& after = facts_[repartition.source].input;
    std::string records = write.of_groups ? "changes" : "records";
    if (plan_.nodes[repartition.source].as<steps::ReadRepartition>()->only_counted) records = "counts";
    if (feeder.is<steps::ForeignKeySubscribe>()) records = "subscriptions";
    if (feeder.is<steps::ForeignKeyRespond>()) records = "answers";
    return {.form = fmt::format("{} by {} keys", records, write.key_format->name()),
            .before = facts_[repartition.sink].output.recipe,
            .after = after.recipe,
            .stores = {after.stores.begin(), after.stores.end()},
            .sinks = after.sinks,
            .sources = {repartition.topic.by_default_for.begin(), repartition.topic.by_default_for.end()}};
  }

  const LogicalPlan& plan_;
  std::vector<Facts> facts_;  // By node.
  std::map<std::string, NodeId> owners_;
};

}  // namespace

void add_meanings(const LogicalPlan& plan, api::TopologyDescription& description) {
  Meanings(plan).add_to(description);
}

}  // namespace millrace::topology
