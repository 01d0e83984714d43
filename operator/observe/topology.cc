#include "operator/observe/topology.h"

#include "worker/frontend/manifest/compile.h"
#include "worker/plan/topology_description.h"

namespace millrace::op {
namespace {

Json describe(const state::StoreDefinition& store) {
  return Json::array({static_cast<int>(store.kind), store.logged, store.window_size_ms, store.keeps_duplicates,
                      store.key_format, store.value_format});
}

// By name throughout, so that the order of flows does not matter.
Json describe(const topology::Layout& layout) {
  Json described;
  for (const topology::Subtopology& subtopology : layout.subtopologies) {
    Json& entry = described["subtopologies"][subtopology.name];
    for (const topology::InputTopic& input : subtopology.inputs) entry["inputs"][input.topic] = input.repartition;
    for (const state::StoreDefinition& store : subtopology.stores) entry["stores"][store.name] = describe(store);
  }
  for (const topology::RepartitionTopic& topic : layout.repartition_topics) {
    described["repartitions"][topic.topic] = topic.partitions.value_or(0);
  }
  for (const topology::GlobalTable& table : layout.global_tables) {
    described["globalTables"][table.topic][table.store.name] = describe(table.store);
  }
  return described;
}

}  // namespace

TopologyFacts inspect_topology(const spec::StreamApp& app) {
  const topology::CompiledManifest compiled = topology::compile_manifest(app);
  TopologyFacts facts{.problems = compiled.problems};
  if (!compiled.topology) return facts;
  facts.description = topology::description_of(*compiled.topology);
  facts.topics = topology::topic_use(compiled.topology->layout());
  facts.tasks = describe(compiled.topology->layout());
  return facts;
}

}  // namespace millrace::op
