#include "worker/state/engines/usage.h"

#include "tests/unit/state/fixture.h"

namespace millrace::state {
namespace {

TEST(Usage, FollowsWritesToDiskAndLeavesOutAClosedDatabase) {
  Rig rig(Kept::kInRocksDb);
  const Usage empty = usage_of(*rig.resources);
  EXPECT_EQ(empty.file_bytes, 0U);
  EXPECT_EQ(empty.cache_capacity_bytes, 6U << 20U);

  rig.table().put("key", std::string(100'000, 'x'), 0);
  rig.commit();
  EXPECT_GT(usage_of(*rig.resources).memtable_bytes, empty.memtable_bytes + 100'000);

  rig.state->persist(true);
  const std::uintmax_t on_disk = table_bytes(rig.folder);
  ASSERT_GT(on_disk, 0U);
  EXPECT_EQ(usage_of(*rig.resources).file_bytes, on_disk);

  rig.state.reset();
  const Usage closed = usage_of(*rig.resources);
  EXPECT_EQ(closed.file_bytes, 0U);
  EXPECT_EQ(closed.flushed_bytes, on_disk);
  EXPECT_EQ(closed.compacted_bytes, 0U);
}

}  // namespace
}  // namespace millrace::state
