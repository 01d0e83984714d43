#include "worker/runtime/restore/seed_rules.h"

#include <gmock/gmock.h>

#include <map>
#include <string>
#include <vector>

#include "worker/assignment/control_record.h"

namespace millrace::runtime {
namespace {

using testing::ElementsAre;
using testing::Pair;

class SeedRules : public testing::Test {
 protected:
  assignment::AppRecord record{.generation = "g",
                               .seeded = {.subtopologies = {{"s", "old"}, {"t", "other"}},
                                          .offsets = {{"a", {{0, 9}, {1, 5}}}, {"b", {{1, 7}}}}}};
  std::vector<state::StoreDefinition> stores{
      {.name = "s", .logged = false}, {.name = "t", .logged = false}, {.name = "new", .logged = false}};
};

TEST_F(SeedRules, AStoreFindsItsSeedUnderTheTaskThatHadIt) {
  const auto seed = find_seed(record, {"merged", 1}, stores);
  ASSERT_TRUE(seed);
  EXPECT_THAT(seed->tasks, ElementsAre(Pair("s", "old_1"), Pair("t", "other_1")));
  EXPECT_THAT(seed->offsets, ElementsAre(Pair("a", 5), Pair("b", 7)));
  EXPECT_FALSE(find_seed(record, {"merged", 2}, stores)) << "a partition that has come since";
  EXPECT_FALSE(find_seed(record, {"old", 1}, std::span(stores).last(1)));
}

TEST_F(SeedRules, ASeedFitsUntilAnyInputHasBeenRead) {
  const Seed seed = find_seed(record, {"old", 1}, stores).value();
  const struct {
    const char* name;
    std::map<std::string, StartingPoint::Input> inputs;
    std::map<std::string, std::int64_t> dropped;
    std::string verdict;
  } cases[] = {
      {"unchanged", {{"a", {5}}, {"b", {7}}}, {}, "fits"},
      {"moved on", {{"a", {6}}, {"b", {7}}}, {}, "moved"},
      {"the same sum", {{"a", {6}}, {"b", {6}}}, {}, "moved"},
      {"added, at its end", {{"a", {5}}, {"c", {40, 40, true}}}, {}, "fits"},
      {"added, and still at 0", {{"a", {5}}, {"c", {0}}}, {}, "fits"},
      {"added and read", {{"a", {5}}, {"c", {1}}}, {}, "c"},
      {"dropped", {{"a", {5}}}, {{"b", 7}}, "fits"},
      {"read, and then dropped", {{"a", {5}}}, {{"b", 8}}, "b"},
  };
  for (const auto& [name, inputs, dropped, verdict] : cases) {
    const StartingPoint start{.inputs = inputs};
    EXPECT_EQ(stands_at_seed(seed, start) ? other_input_read(seed, start, dropped).value_or("fits") : "moved", verdict)
        << name;
  }
}

TEST_F(SeedRules, TheRecordOfAnEarlierMillraceHasSums) {
  record.seeded = {};
  record.seeds = {{"old_1", 12}};
  const Seed seed = find_seed(record, {"old", 1}, stores).value();
  EXPECT_EQ(seed.tasks.at("s"), "old_1");
  EXPECT_TRUE(stands_at_seed(seed, {.inputs = {{"a", {5}}, {"b", {7}}, {"c", {40, 40, true}}}}));
  EXPECT_FALSE(stands_at_seed(seed, {.inputs = {{"a", {5}}, {"b", {8}}}}));
}

TEST_F(SeedRules, TheControlTopicKeepsThem) {
  const assignment::ControlRecord written = assignment::app_record(record);
  assignment::ControlState state;
  assignment::apply_record(written.key, written.value, state);
  EXPECT_EQ(state.app->seeded, record.seeded);
}

}  // namespace
}  // namespace millrace::runtime
