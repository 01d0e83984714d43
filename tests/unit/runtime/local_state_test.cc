#include "worker/runtime/restore/local_state.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <memory>
#include <string>

#include "worker/runtime/restore/state_stamps.h"
#include "worker/state/checkpointer.h"
#include "worker/state/engines/damage.h"
#include "worker/state/stores.h"

namespace millrace::runtime {
namespace {

namespace fs = std::filesystem;

// A store in memory holds its rows only for as long as it stays open.
class KeptState : public testing::Test {
 protected:
  void TearDown() override { fs::remove_all(path); }

  ReplicaLease open() {
    return local.open_task(task, {{.name = "rows", .engine = state::StoreEngine::kMemory, .logged = logged}});
  }

  static state::KeyValueStore<std::string> rows(const ReplicaLease& replica) {
    return {replica->state(), 0, std::make_shared<state::BytesCodec>()};
  }

  ReplicaLease with_a_committed_row() {
    ReplicaLease replica = open();
    rows(replica).put("committed", "1", 0);
    replica->state().apply(std::array{state::StorePosition{.offset = 5, .topic_id = "id"}});
    return replica;
  }

  bool stayed_open() { return rows(open()).get("committed") != nullptr; }

  bool logged = true;
  const assignment::TaskId task{"flow", 0};
  const fs::path path = fs::path(testing::TempDir()) / ("kept-" + std::to_string(getpid()));
  LocalState local{path, state::make_resources(8'000'000)};
};

TEST_F(KeptState, AReturnedReplicaStaysOpenWithOnlyWhatWasCommitted) {
  ReplicaLease replica = with_a_committed_row();
  rows(replica).put("committed", "2", 0);
  rows(replica).put("uncommitted", "3", 0);
  replica.reset();
  EXPECT_EQ(local.folder().list_tasks().at(task), 5);

  replica = open();
  EXPECT_EQ(replica->offset(), 5);
  EXPECT_EQ(replica->state().buffered_bytes(), 0U);
  ASSERT_NE(rows(replica).get("committed"), nullptr);
  EXPECT_EQ(rows(replica).get("committed")->value, "1");
  EXPECT_EQ(rows(replica).get("uncommitted"), nullptr);
}

TEST_F(KeptState, ClosingSparesWhatIsLeased) {
  ReplicaLease replica = with_a_committed_row();
  local.close_idle();
  replica.reset();
  EXPECT_TRUE(stayed_open());
  local.close_idle();
  EXPECT_FALSE(stayed_open());

  with_a_committed_row();
  local.close_task(task);
  EXPECT_FALSE(stayed_open());
}

TEST_F(KeptState, TheFirstDeadlineForAnIdleReplicaStandsUntilItIsUsed) {
  with_a_committed_row();
  local.close_idle_after(3'600'000);
  local.close_idle_after(0);
  EXPECT_TRUE(stayed_open());
  local.close_idle_after(0);
  EXPECT_FALSE(stayed_open());
}

TEST_F(KeptState, AStoreInMemoryWithNoChangelogComesBackEmpty) {
  logged = false;
  with_a_committed_row();
  EXPECT_FALSE(stayed_open());
}

TEST_F(KeptState, ADamagedReplicaIsRemoved) {
  with_a_committed_row()->state().checkpointer()->damage().raise("a checksum is wrong");
  EXPECT_TRUE(local.folder().list_tasks().empty());
  EXPECT_FALSE(stayed_open());
}

TEST_F(KeptState, AResetRemovesStateThatIsStillOpen) {
  discard_outdated_state(local, "one", {});
  with_a_committed_row();
  discard_outdated_state(local, "one", {});
  EXPECT_TRUE(stayed_open());
  discard_outdated_state(local, "two", {});
  EXPECT_TRUE(local.folder().list_tasks().empty());
  EXPECT_FALSE(stayed_open());
}

}  // namespace
}  // namespace millrace::runtime
