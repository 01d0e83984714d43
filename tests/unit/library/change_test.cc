// What the check of a change sees of a C++ topology.
#include <gmock/gmock.h>
#include <millrace/topology.h>

#include <string>

#include "common/api/compatibility.h"
#include "worker/frontend/dsl/access.h"
#include "worker/plan/graph.h"
#include "worker/plan/topology_description.h"

namespace millrace {
namespace {

using Outcome = api::StoreChange::Outcome;
using Rows = Table<std::string, std::string>;

template <typename Steps>
api::TopologyDescription app_of(const StoreOptions& store, Steps steps) {
  Topology flows;
  steps(flows.table("rows", Source<std::string, std::string>{.topics = {"rows"}}, store));
  return topology::description_of(*detail::Access::build(flows, {.application_id = "app"}));
}

void count_groups(const Rows& rows) {
  rows.group_by([](const std::string& row) { return row; }).count({.name = "groups"});
}

TEST(Change, AStoreIsRenamedAndANewGroupingIsFilled) {
  const api::Change change = api::compare(app_of({.name = "old"}, [](const Rows& /*rows*/) {}),
                                          app_of({.name = "new", .renamed_from = "old"}, count_groups));
  EXPECT_EQ(change.stores.at("new").from, "old");
  EXPECT_EQ(change.stores.at("groups").outcome, Outcome::kFilled);
  EXPECT_EQ(change.refusal(), std::nullopt);
}

TEST(Change, AStepThatIsAddedBeforeASubtractionIsRefused) {
  const auto filtered = [](const Rows& rows) {
    count_groups(rows.filter([](const std::string& row) { return !row.empty(); }));
  };
  const api::Change change = api::compare(app_of({.name = "t"}, count_groups), app_of({.name = "t"}, filtered));
  EXPECT_EQ(change.stores.at("groups").outcome, Outcome::kRefused);
}

}  // namespace
}  // namespace millrace
