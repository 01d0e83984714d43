// An edit may lengthen how long a timed store's entries count as live. An engine may be left with an earlier value
// of what had expired by then, which must not come back.
#include "tests/unit/state/fixture.h"
#include "worker/state/engines/rocksdb_engine.h"

namespace millrace::state {
namespace {

using testing::ElementsAre;

constexpr Millis kLead = 30'000;
constexpr Millis kNewest = Rig::kRetention + 1000;  // It expires what is at 1000, and not what is at 1001.

class LongerLife : public testing::Test {
 protected:
  void restart_with_lead(Millis lead_ms) {
    rig_.state->persist(true);
    for (StoreDefinition& store : rig_.definitions) store.lead_ms = lead_ms;
    rig_.reopen();
  }

  void switch_changelogs_off() {
    for (StoreDefinition& store : rig_.definitions) store.logged = false;
    rig_.reopen();
  }

  // The window at 1000 gets its last value in the commit in which it expires.
  void expire_a_window() {
    rig_.windows().put("k", 1000, "stale", 0);
    rig_.windows().put("k", 1001, "open", 0);
    rig_.commit();
    rig_.state->persist(true);
    rig_.windows().put("k", 1000, "last", 0);
    rig_.windows().put("k", kNewest, "newest", 0);
    rig_.commit();
  }

  [[nodiscard]] std::vector<std::string> queried(std::size_t store) const {
    std::vector<std::string> found;
    for (const Row& row : rig_.state->reader(store)->read({}).rows) found.push_back(row.value);
    return found;
  }

  Rig rig_{Kept::kInRocksDb};
};

TEST_F(LongerLife, ACopyFromTheDiskAgreesWithOneFromTheChangelog) {
  expire_a_window();
  restart_with_lead(kLead);
  rig_.replay_tail();
  EXPECT_THAT(values(rig_.windows().fetch("k", 0, kLatest)), ElementsAre("last", "open", "newest"));
  EXPECT_THAT(queried(Rig::kWindows), ElementsAre("last", "open", "newest"));
  rig_.state->wipe(Rig::kWindows);
  rig_.replay_tail();
  EXPECT_THAT(queried(Rig::kWindows), ElementsAre("last", "open", "newest"));
}

TEST_F(LongerLife, ASessionThatWasErasedAsItExpiredStaysErased) {
  rig_.sessions().put("k", 0, 1000, "merged", 0);
  rig_.commit();
  rig_.state->persist(true);
  rig_.sessions().erase("k", 0, 1000, 0);
  rig_.sessions().put("k", 0, kNewest, "grown", 0);
  rig_.commit();
  restart_with_lead(kLead);
  rig_.replay_tail();
  EXPECT_THAT(queried(Rig::kSessions), ElementsAre("grown"));
}

TEST_F(LongerLife, ALongerRetentionRestoresTheLastValue) {
  expire_a_window();
  rig_.definitions[Rig::kWindows].retention_ms *= 2;
  restart_with_lead(0);
  rig_.replay_tail();
  EXPECT_THAT(queried(Rig::kWindows), ElementsAre("last", "open", "newest"));
}

TEST_F(LongerLife, OnlyTheCopiesThatItAffectsAreDropped) {
  expire_a_window();
  restart_with_lead(kLead);
  EXPECT_EQ(rig_.state->position(Rig::kTable), rig_.end());
  EXPECT_EQ(rig_.state->position(Rig::kSessions), rig_.end()) << "it has never had an entry";
  rig_.replay_tail();
  for (const Millis lead_ms : {kLead, Millis{0}}) {
    restart_with_lead(lead_ms);
    EXPECT_EQ(rig_.state->position(Rig::kWindows), rig_.end()) << lead_ms;
  }
}

TEST_F(LongerLife, AStoreWithoutAChangelogLosesOnlyWhatHadExpired) {
  switch_changelogs_off();
  const std::string long_key(1000, 'x');  // So that erasing them takes several commits.
  for (int i = 0; i < 3000; ++i) rig_.windows().put(long_key + std::to_string(i), 999, "stale", 0);
  expire_a_window();
  for (int restarts = 0; restarts < 2; ++restarts) {
    restart_with_lead(kLead);
    EXPECT_EQ(rig_.windows().get("k", 1000), nullptr);
    EXPECT_THAT(values(rig_.windows().by_time(0, kLatest)), ElementsAre("open", "newest"));
    EXPECT_THAT(queried(Rig::kWindows), ElementsAre("open", "newest"));
  }
}

TEST_F(LongerLife, ASummaryOfVersion1OpensUnchanged) {
  expire_a_window();
  rig_.state->persist(true);
  rig_.state.reset();
  {
    const auto engines = open_rocksdb(*rig_.resources, rig_.folder, {"default", "windows"}).engines;
    std::string summary;
    ASSERT_TRUE(engines[1]->get(kSummaryKey, summary));
    ASSERT_EQ(summary.front(), 2);
    summary.front() = 1;
    summary.resize(summary.size() - sizeof(Millis));
    engines[1]->put(kSummaryKey, summary);
    engines[1]->commit();
    engines[1]->persist(true);
  }
  rig_.reopen();
  EXPECT_EQ(rig_.state->position(Rig::kWindows), rig_.end());
  EXPECT_THAT(queried(Rig::kWindows), ElementsAre("open", "newest"));
}

}  // namespace
}  // namespace millrace::state
