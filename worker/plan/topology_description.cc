#include "worker/plan/topology_description.h"

#include <fmt/format.h>

#include "common/api/topic_pattern.h"
#include "worker/plan/call.h"
#include "worker/plan/graph.h"
#include "worker/plan/meanings.h"
#include "worker/plan/names.h"

namespace millrace::topology {
namespace {

// Retention, grace and the engine may change: none of them gives stored bytes another meaning.
api::Store description_of(const state::StoreDefinition& store) {
  std::string windows = store.windows;
  if (windows.empty() && store.schema().has_window_size()) windows = fmt::format("{}ms", store.window_size_ms);
  if (store.keeps_duplicates) windows += " with duplicates";
  return {.kind = std::string(store.schema().stored_name),
          .windows = std::move(windows),
          .key_format = store.key_format,
          .value_format = store.value_format,
          .logged = store.logged,
          .lineage = {.stored_as = store.stored_as, .fill = store.fill}};
}

}  // namespace

api::TopologyDescription description_of(const Layout& layout, const std::string& application_id) {
  api::TopologyDescription app;
  for (const Subtopology& part : layout.subtopologies) {
    api::Subtopology& entry = app.subtopologies[part.name];
    std::set<std::string> inputs;
    for (const InputTopic& input : part.inputs) {
      entry.inputs[input.declared_name()] = {input.repartition, input.start_latest};
      inputs.insert(input.declared_name());
    }
    app.users_topics.insert(inputs.begin(), inputs.end());
    // Whether such a source is repartitioned depends on the app's history, so its stores may be fed either way.
    for (const RepartitionTopic& own : layout.repartition_topics) {
      if (inputs.contains(own.topic)) inputs.insert(own.by_default_for.begin(), own.by_default_for.end());
    }
    for (const state::StoreDefinition& store : part.stores) {
      entry.stores.insert(store.name);
      (app.stores[store.name] = description_of(store)).inputs = inputs;
      if (store.logged) app.own_topics.insert(changelog_topic(application_id, store.storage_name()));
    }
    app.users_topics.insert(part.outputs.begin(), part.outputs.end());
  }
  for (const GlobalTable& table : layout.global_tables) app.users_topics.insert(table.topic);
  for (const RepartitionTopic& own : layout.repartition_topics) {
    app.repartition_topics[own.topic] = own.partitions.value_or(0);
    app.own_topics.insert(own.topic);
    app.users_topics.erase(own.topic);
  }
  return app;
}

api::TopologyDescription description_of(const Graph& graph) {
  api::TopologyDescription app = description_of(graph.layout(), graph.options().application_id);
  add_meanings(graph.for_workers(), app);
  return app;
}

api::TopicUse topic_use(const Layout& layout) {
  api::TopicUse topics;
  std::set<std::string> patterns;
  for (const Subtopology& part : layout.subtopologies) {
    for (const InputTopic& input : part.inputs) {
      (input.pattern.empty() ? topics.read : patterns).insert(input.declared_name());
    }
    for (const std::string& prefix : part.routed_prefixes) topics.written.insert(api::any_topic_with(prefix));
    topics.written.insert(part.outputs.begin(), part.outputs.end());
    for (const auto& call : part.calls) topics.called.insert(call->url);
  }
  for (const std::string& name : patterns) topics.read.insert(api::any_topic_with(api::TopicPattern(name).prefix()));
  for (const GlobalTable& table : layout.global_tables) topics.read.insert(table.topic);
  for (const RepartitionTopic& internal : layout.repartition_topics) {
    topics.read.erase(internal.topic);
    topics.written.erase(internal.topic);
  }
  return topics;
}

}  // namespace millrace::topology
