#include <chrono>
#include <random>
#include <thread>

#include "tests/unit/state/fixture.h"
#include "worker/state/checkpointer.h"
#include "worker/state/engines/damage.h"
#include "worker/state/engines/rocksdb_engine.h"
#include "worker/state/schema/store_encoding.h"

namespace millrace::state {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::ThrowsMessage;

bool shrinks_below(const std::filesystem::path& folder, std::uintmax_t bytes) {
  const Millis deadline = steady_clock_ms() + 120'000;
  while (table_bytes(folder) >= bytes && steady_clock_ms() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return table_bytes(folder) < bytes;
}

std::string noise(std::mt19937& random, std::size_t size) {
  std::string bytes(size, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random());
  return bytes;
}

std::string queue_key(std::uint32_t number) {
  std::string key;
  append_big_endian(key, number);
  return key;
}

TEST(Disk, ACrashKeepsWhatWasPersistedWithItsPositions) {
  Rig rig(Kept::kInRocksDb);
  rig.table().put("k", "persisted", 0);
  const std::vector<StorePosition> positions(4, {1, "topic", 99, "v1 0:5 1:7"});
  rig.state->apply(positions);
  rig.state->persist(true);
  rig.table().put("k", "only applied", 0);
  rig.commit();
  rig.reopen();
  EXPECT_EQ(rig.state->position(Rig::kTable), positions[0]);
  EXPECT_THAT(values(rig.table().prefix("")), ElementsAre("persisted"));
}

TEST(Disk, FlushesUnderMemoryPressureKeepAllStoresAtOneCommit) {
  Rig rig(Kept::kInRocksDb, 0);
  std::mt19937 random(1);
  for (std::uint32_t commit = 1; commit <= 100; ++commit) {
    rig.table().put(queue_key(commit), noise(random, 100'000), 0);
    rig.windows().put("commit", 0, std::to_string(commit), 0);
    rig.commit();
  }
  rig.reopen();
  const auto commits = rig.state->position(Rig::kTable).offset / 2;
  ASSERT_GT(commits, 0);
  EXPECT_EQ(values(rig.table().prefix("")).size(), commits);
  EXPECT_EQ(rig.windows().get("commit", 0)->value, std::to_string(commits));
}

TEST(Disk, ExpiredEntriesLeaveIt) {
  Rig rig(Kept::kInRocksDb);
  std::mt19937 random(1);
  for (Millis time = 0; time < 3000; ++time) {
    rig.windows().put(noise(random, 200), time, noise(random, 1000), 0);
    rig.sessions().put(noise(random, 200), 0, time, noise(random, 1000), 0);
    if (time % 100 == 99) rig.commit();
  }
  rig.state->persist(true);
  ASSERT_GT(table_bytes(rig.folder), 6'000'000);

  rig.windows().put("k", 2 * Rig::kRetention, "live", 0);
  rig.sessions().put("k", 0, 2 * Rig::kRetention, "live", 0);
  rig.commit();
  rig.state->persist(false);
  EXPECT_TRUE(shrinks_below(rig.folder, 50'000)) << table_bytes(rig.folder);
  EXPECT_THAT(values(rig.windows().by_time(kEarliest, kLatest)), ElementsAre("live"));
}

TEST(Disk, WhatALongRestorePiledUpIsCompactedAfterwards) {
  Rig rig(Kept::kInRocksDb, 0);
  std::mt19937 random(1);
  std::string value;
  for (std::int64_t offset = 1; offset <= 20; ++offset) {
    value = noise(random, 1'200'000);
    const std::vector<ChangelogRecord> records{{"k", value, 0}, {"other", "", 0}};
    rig.state->restore(Rig::kTable, records, {.offset = offset});
  }
  EXPECT_GT(table_bytes(rig.folder), 10 * value.size());
  rig.commit();
  EXPECT_TRUE(shrinks_below(rig.folder, 5 * value.size())) << table_bytes(rig.folder);
  EXPECT_TRUE(rig.table().get("k")->value == value);
}

TEST(Disk, AStoreThatChangedOrWasAwayStartsOver) {
  Rig rig(Kept::kInRocksDb);
  rig.table().put("k", "v", 0);
  rig.windows().put("k", 0, "v", 0);
  rig.sessions().put("k", 0, 0, "v", 0);
  rig.commit();
  rig.state->persist(true);
  const auto all = rig.definitions;
  rig.definitions.pop_back();
  rig.reopen();
  rig.definitions = all;
  rig.definitions[Rig::kWindows].retention_ms *= 2;
  rig.reopen();

  EXPECT_EQ(rig.state->position(Rig::kTable), rig.end());
  EXPECT_EQ(rig.state->position(Rig::kWindows), StorePosition{});
  EXPECT_EQ(rig.state->position(Rig::kSessions), StorePosition{});
  EXPECT_THAT(rig.state->reader(Rig::kWindows)->read({}).rows, IsEmpty());
  rig.replay_tail();
  EXPECT_THAT(values(rig.windows().fetch("k", 0, 0)), ElementsAre("v"));
}

TEST(Disk, RefusesANewerOrDamagedSummary) {
  for (const auto& [summary, complaint] : {std::pair("\3", "has format 3"), std::pair("\1", "is damaged")}) {
    Rig rig(Kept::kInRocksDb);
    rig.state.reset();
    {
      const auto engines = open_rocksdb(*rig.resources, rig.folder, {"default"}).engines;
      engines[0]->put(kSummaryKey, summary);
      engines[0]->commit();
      engines[0]->persist(true);
    }
    EXPECT_THAT([&] { rig.reopen(); }, ThrowsMessage<std::runtime_error>(HasSubstr(complaint)));
  }
}

TEST(Disk, ADatabaseThatMissedCommitsIsNotUsed) {
  Rig rig(Kept::kInRocksDb);
  rig.table().put("k", "v", 0);
  rig.commit();
  rig.state->persist(true);
  for (const auto engine : {StoreEngine::kMemory, StoreEngine::kRocksDb}) {
    for (auto& definition : rig.definitions) definition.engine = engine;
    rig.reopen();
    EXPECT_EQ(rig.table().get("k"), nullptr);
  }
}

TEST(Checkpoint, HoldsOneCommitAndSaysWhichWhileCommitsGoOn) {
  Rig rig(Kept::kInRocksDb);
  rig.definitions[Rig::kWindows].engine = StoreEngine::kMemory;
  rig.reopen();
  const auto commit = [&](std::int64_t number) {
    rig.table().put("commit", std::to_string(number), 0);
    rig.sessions().put("commit", 0, 0, std::to_string(number), 0);
    rig.state->apply(std::vector<StorePosition>(4, {.offset = number}));
  };
  commit(1);
  const auto checkpointer = rig.state->checkpointer();
  {
    const std::jthread committer([&](const std::stop_token& stop) {
      for (std::int64_t number = 2; !stop.stop_requested(); ++number) commit(number);
    });
    for (const char* name : {"1", "2", "3"}) {
      const auto positions = checkpointer->write(rig.folder / "copies" / name);
      const auto copy = TaskState::open(rig.resources, rig.folder / "copies" / name, rig.definitions);
      EXPECT_EQ(positions[Rig::kWindows], StorePosition{});
      for (const std::size_t store : {Rig::kTable, Rig::kSessions}) {
        EXPECT_EQ(copy->position(store), positions[store]);
        EXPECT_EQ(copy->reader(store)->read({}).rows.at(0).value, std::to_string(positions[Rig::kTable].offset));
      }
    }
  }
  rig.state.reset();
  EXPECT_THROW(std::ignore = checkpointer->write(rig.folder / "late"), StoreUnavailable);
}

TEST(Checkpoint, SharesMostBytesWithTheLastAfterAFewUpdates) {
  constexpr std::uint32_t kKeys = 50'000;
  Rig rig(Kept::kInRocksDb, std::size_t{32} << 20U);
  std::mt19937 random(1);
  const std::string pool = noise(random, 1'000'000);
  const auto write_randomly = [&](std::uint32_t count, std::uint32_t rounds,
                                  const std::function<std::uint32_t()>& key) {
    for (std::uint32_t round = 0; round < rounds; ++round) {
      for (std::uint32_t i = 0; i < count / rounds; ++i) {
        rig.table().put(queue_key(key() * 2'654'435'761U), pool.substr(random() % 999'000, 1000), 0);
      }
      rig.state->apply({});
      rig.state->persist(true);
    }
  };
  write_randomly(kKeys, 10, [next = 0U]() mutable { return next++; });
  std::ignore = rig.state->checkpointer()->write(rig.folder / "first");
  write_randomly(kKeys / 20, 9, [&] { return random() % kKeys; });
  std::ignore = rig.state->checkpointer()->write(rig.folder / "second");

  const auto all = table_bytes(rig.folder / "second");
  for (const auto& file : std::filesystem::directory_iterator(rig.folder / "first")) {
    std::filesystem::remove(rig.folder / "second" / file.path().filename());
  }
  EXPECT_LT(table_bytes(rig.folder / "second"), all / 10);
}

// Lends an engine out, as if it were opened again.
class BorrowedEngine final : public ByteStore {
 public:
  explicit BorrowedEngine(ByteStore& engine) : engine_(engine) {}
  bool get(std::string_view key, std::string& value) const override { return engine_.get(key, value); }
  void scan(std::string_view from, std::string_view to, Direction direction, const Visitor& visit) const override {
    engine_.scan(from, to, direction, visit);
  }
  void put(std::string_view key, std::string_view value) override { engine_.put(key, value); }
  void erase(std::string_view key) override { engine_.erase(key); }
  void erase_range(std::string_view from, std::string_view to) override { engine_.erase_range(from, to); }

 private:
  ByteStore& engine_;
};

TEST(Disk, AUsersEngineThatKeepsItsDataKeepsItsPosition) {
  const auto lasting = make_memory_engine();
  Rig rig(Kept::kInMemory);
  rig.definitions[Rig::kTable].open_engine = [&](const std::string& folder) {
    EXPECT_TRUE(std::filesystem::is_directory(folder));
    return std::make_unique<BorrowedEngine>(*lasting);
  };
  rig.reopen();
  rig.table().put("k", "v", 0);
  rig.commit();
  rig.reopen();
  EXPECT_EQ(rig.state->position(Rig::kTable), rig.end());
  EXPECT_THAT(values(rig.table().prefix("")), ElementsAre("v"));
}

TEST(Disk, AUsersEngineThatFailsToOpenIsDamagedOnlyIfAllCanBeRestored) {
  for (const bool logged : {true, false}) {
    Rig rig(Kept::kInMemory);
    rig.definitions.back().logged = logged;
    rig.definitions[Rig::kTable].open_engine = [](const std::string&) -> std::unique_ptr<ByteStore> {
      throw std::runtime_error("the lock is held");
    };
    try {
      rig.reopen();
      FAIL() << "it opened";
    } catch (const std::runtime_error& error) {
      EXPECT_EQ(dynamic_cast<const StateDamaged*>(&error) != nullptr, logged);
    }
  }
}

TEST(Disk, AQueueCrossesEachTombstoneAFewTimesAtMost) {
  constexpr std::uint32_t kEntries = 6000;
  constexpr std::uint32_t kLength = 500;
  for (const Direction direction : {Direction::kForward, Direction::kBackward}) {
    Rig rig(Kept::kInRocksDb);
    std::filesystem::create_directory(rig.folder / "other");
    const auto counter = std::move(open_rocksdb(*rig.resources, rig.folder / "other", {"counter"}).engines[0]);
    const auto key = [&](std::uint32_t i) { return queue_key(direction == Direction::kForward ? i : ~i); };
    const auto queue = rig.table();
    const auto pop = [&] {
      const std::string head = queue.range(std::nullopt, std::nullopt, direction).next()->key;
      queue.erase(head, 0);
      return head;
    };
    const auto before = counter->erased_keys_passed();
    for (std::uint32_t i = 0; i < kEntries; ++i) {
      queue.put(key(i), "v", 0);
      const bool straggler = i > kLength && i % 7 == 0;
      if (straggler) queue.put(key((i - kLength) / 2), "v", 0);
      if (i % 10 == 0) rig.commit();
      if (straggler) {
        ASSERT_EQ(pop(), key((i - kLength) / 2));
      }
      if (i >= kLength) {
        ASSERT_EQ(pop(), key(i - kLength));
      }
    }
    EXPECT_THAT(counter->erased_keys_passed() - before, testing::AllOf(testing::Gt(0), testing::Lt(5 * kEntries)));
  }
}

}  // namespace
}  // namespace millrace::state
