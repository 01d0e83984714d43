// What a savepoint takes of a task's stores.
#include <algorithm>
#include <tuple>
#include <vector>

#include "tests/unit/state/fixture.h"
#include "worker/state/checkpointer.h"

namespace millrace::state {
namespace {

std::vector<Logged> sorted(std::vector<Logged> records) {
  std::ranges::sort(records, {}, [](const Logged& each) { return std::tie(each.store, each.key); });
  return records;
}

std::vector<Logged> exported(const TaskState& state) {
  Changelog out;
  for (std::size_t store = 0; store <= Rig::kSessions; ++store) state.checkpointer()->export_entries(store, out);
  return sorted(out.records);
}

class Export : public testing::TestWithParam<Kept> {};
INSTANTIATE_TEST_SUITE_P(Engines, Export, testing::Values(Kept::kInRocksDb, Kept::kInMemory, Kept::kByUser), name_of);

TEST_P(Export, GivesTheLiveCommittedEntriesAsTheChangelogHasThem) {
  Rig rig(GetParam());
  const std::string key("a\0b", 3);
  rig.table().put("deleted", "0", 1);
  rig.windows().put("expired", 0, "0", 1);
  rig.commit();
  rig.table().erase("deleted", 1);
  rig.commit();
  rig.changelog.records.clear();
  rig.table().put(key, "1", 2);
  rig.windows().put(key, Rig::kRetention, "2", 3);
  rig.join().put(key, 7, "3", 4);
  rig.join().put(key, 7, "4", 5);
  rig.sessions().put(key, 10, 20, "5", 6);
  rig.commit();
  rig.table().put("uncommitted", "6", 7);
  ASSERT_EQ(rig.changelog.records.size(), 5U);
  EXPECT_EQ(exported(*rig.state), sorted(rig.changelog.records));
}

TEST(Freeze, HoldsTheLastCommitAndNoLaterOne) {
  Rig rig(Kept::kInRocksDb);
  rig.table().put("flushed", "1", 1);
  rig.commit();
  rig.state->checkpointer()->flush();
  rig.table().put("in memory", "2", 2);
  rig.commit();
  const std::vector<Logged> expected = sorted(rig.changelog.records);
  rig.state->checkpointer()->freeze(rig.folder / "copies/frozen");
  rig.table().put("later", "3", 3);
  rig.commit();
  rig.state->persist(true);
  EXPECT_EQ(exported(*TaskState::open(rig.resources, rig.folder / "copies/frozen", rig.definitions)), expected);
}

}  // namespace
}  // namespace millrace::state
