// How commits reach RocksDB's files, and which never do.
#include <array>
#include <atomic>
#include <chrono>
#include <functional>
#include <map>
#include <random>
#include <thread>

#include "tests/unit/state/fixture.h"
#include "worker/state/checkpointer.h"
#include "worker/state/engines/rocksdb_engine.h"
#include "worker/state/engines/rocksdb_resources.h"
#include "worker/state/engines/usage.h"

namespace millrace::state {
namespace {

bool comes_true(const std::function<bool()>& condition) {
  const Millis deadline = steady_clock_ms() + 120'000;
  while (!condition() && steady_clock_ms() < deadline) std::this_thread::sleep_for(std::chrono::milliseconds(2));
  return condition();
}

// Does the same random things to two engines of one database, and to sorted maps.
class EngineTrial {
 public:
  EngineTrial(unsigned seed, std::size_t memory_bytes) : rig_(Kept::kInMemory, memory_bytes), random_(seed) { open(); }

  void step() {
    const auto roll = below(1000);
    if (roll < 400) return check_get(below(2));
    if (roll < 800) return check_scan(below(2));
    if (roll < 970) return commit();
    if (roll < 990) return engines_[0]->persist(false);
    if (roll < 995) return persist();
    crash();
  }

 private:
  using Rows = std::vector<std::pair<std::string, std::string>>;
  using Contents = std::array<std::map<std::string, std::string>, 2>;

  std::size_t below(std::size_t limit) { return random_() % limit; }

  // Most prefixes have a few keys, and the first has many.
  std::string prefix() { return "dsegment." + std::to_string(below(3) * below(40)) + std::string("\0\1", 2); }
  std::string key() { return below(5) == 0 ? "d" + std::to_string(below(50)) : prefix() + std::to_string(below(40)); }

  void open() { engines_ = open_rocksdb(*rig_.resources, rig_.folder, {"a", "b"}).engines; }

  void commit() {
    Contents now = commits_.back();
    for (auto writes = below(60); writes > 0; --writes) {
      const std::size_t store = below(2);
      const std::string at = key();
      if (const auto roll = below(200); roll == 0) {
        const std::string to = std::max(at + "x", key());
        engines_[store]->erase_range(at, to);
        now[store].erase(now[store].lower_bound(at), now[store].lower_bound(to));
      } else if (roll < 70) {
        engines_[store]->erase(at);
        now[store].erase(at);
      } else {
        engines_[store]->put(at, now[store][at] = std::string(below(3) * 20, static_cast<char>(random_())));
      }
    }
    for (const auto& engine : engines_) engine->put(kSummaryKey, std::to_string(commits_.size()));
    for (const auto& engine : engines_) engine->commit();
    commits_.push_back(std::move(now));
  }

  void persist() {
    engines_[0]->persist(true);
    persisted_ = commits_.size() - 1;
  }

  void crash() {
    engines_.clear();
    open();
    std::array<std::string, 2> summaries;
    for (const std::size_t store : {0, 1}) {
      if (!engines_[store]->get(kSummaryKey, summaries.at(store))) summaries.at(store) = "0";
    }
    ASSERT_EQ(summaries[0], summaries[1]);
    ASSERT_GE(std::stoul(summaries[0]), persisted_);
    persisted_ = std::stoul(summaries[0]);
    commits_.resize(persisted_ + 1);
    for (const std::size_t store : {0, 1}) check_scan(store, "d", "e");
  }

  void check_get(std::size_t store) {
    const std::string at = key();
    const auto expected = commits_.back()[store].find(at);
    std::string value;
    const bool found = engines_[store]->get(at, value);
    ASSERT_EQ(found, expected != commits_.back()[store].end());
    if (found) {
      EXPECT_EQ(value, expected->second);
    }
  }

  void check_scan(std::size_t store) {
    if (const std::string shared = prefix(); below(4) > 0) return check_scan(store, shared + "1", shared + "7");
    const std::string one = key();
    const std::string other = key();
    check_scan(store, std::min(one, other), std::max(one, other) + '\0');
  }

  void check_scan(std::size_t store, const std::string& from, const std::string& to) {
    const auto direction = below(2) == 0 ? Direction::kForward : Direction::kBackward;
    Rows expected(commits_.back()[store].lower_bound(from), commits_.back()[store].lower_bound(to));
    if (direction == Direction::kBackward) std::ranges::reverse(expected);
    Rows found;
    const ByteStore::Visitor visit = [&](std::string_view key, std::string_view value) {
      found.emplace_back(key, value);
      if (below(2000) == 0) persist();  // As a checkpoint may, on another thread.
      return true;
    };
    ByteStore& engine = *engines_[store];
    below(2) == 0 ? engine.scan(from, to, direction, visit) : engine.own_scan(from, to, direction, visit);
    EXPECT_EQ(found, expected);
  }

  Rig rig_;
  std::mt19937 random_;
  std::vector<std::unique_ptr<ByteStore>> engines_;
  std::vector<Contents> commits_{1};
  std::size_t persisted_ = 0;
};

TEST(Spills, TheEngineAgreesWithASortedMap) {
  unsigned seed = 0;
  for (const std::size_t memory_bytes : {12'000, 50'000, 8'000'000}) {
    EngineTrial trial(++seed, memory_bytes);
    for (int step = 0; step < 1200; ++step) {
      trial.step();
      ASSERT_FALSE(HasFailure()) << "seed " << seed << ", step " << step;
    }
  }
}

TEST(Spills, AKeptScannerSeesWhatHasSpilledSince) {
  Rig rig(Kept::kInRocksDb);
  const auto join = rig.join();
  join.put("k", 1, "first", 0);
  rig.commit();
  rig.state->persist(true);
  join.put("k", 2, "second", 0);
  rig.commit();
  EXPECT_THAT(values(join.fetch("k", 0, 9)), testing::ElementsAre("first", "second"));
  rig.state->persist(true);
  EXPECT_THAT(values(join.fetch("k", 0, 9)), testing::ElementsAre("first", "second"));
}

// An entry lasts ten commits. A segment lasts 250, and would not fit in memory.
TEST(Spills, WhatSoonExpiresOrIsErasedNeverReachesTheFiles) {
  Rig rig(Kept::kInRocksDb, 400'000);
  rig.definitions[Rig::kJoin].retention_ms = 2400;
  rig.definitions[Rig::kJoin].indexed_by_time = false;
  rig.reopen();
  const auto join = rig.join();
  const auto queue = rig.table();
  std::mt19937 random(1);
  for (Millis number = 0; number < 6000; ++number) {
    const std::string value = std::to_string(random()) + std::string(80, 'x');
    join.put(std::to_string(number), number * 24, value, 0);
    queue.put(std::to_string(number), value, 0);
    queue.erase(std::to_string(number - 100), 0);
    if (number % 10 == 9) rig.commit();
  }
  EXPECT_EQ(usage_of(*rig.resources).flushed_bytes, 0U);
  rig.state->persist(true);
  EXPECT_LT(table_bytes(rig.folder), 16'000U);
  rig.reopen();
  EXPECT_EQ(values(rig.table().prefix("")).size(), 100U);
  EXPECT_EQ(rig.state->reader(Rig::kJoin)->read({}).rows.size(), 100U);
}

// A long read lets commits in. This one erases "y", and adds "z", which the read reaches next.
TEST(Spills, AnErasedEntryThatExpiresDuringAReadDoesNotComeBack) {
  Rig rig(Kept::kInRocksDb);
  const auto windows = rig.windows();
  for (int key = 0; key < 20'000; ++key) windows.put(std::to_string(key), 50, "", 0);
  windows.put("y", 10, "", 0);
  rig.commit();
  rig.state->persist(true);
  windows.erase("y", 10, 0);
  windows.put("z", 50, "", 0);
  windows.put("newest", Rig::kRetention + 20, "", 0);

  std::atomic<bool> reading = false;
  std::vector<Row> rows;
  std::thread other([&, reader = rig.state->reader(Rig::kWindows)] {
    reading = true;
    rows = reader->read({.max_rows = 30'000}).rows;
  });
  while (!reading) std::this_thread::yield();
  rig.commit();
  other.join();
  EXPECT_EQ(std::ranges::count_if(rows, [](const Row& row) { return row.id.key == "y" || row.id.key == "z"; }), 1);
}

TEST(Spills, AReopenedStoreGetsAFilterOnceItHasMissedOften) {
  Rig rig(Kept::kInRocksDb);
  for (int i = 0; i < 1000; ++i) rig.table().put("old" + std::to_string(i), "v", 0);
  rig.commit();
  rig.state->persist(true);
  rig.reopen();
  const MemoryAccount& filters = *rig.resources->rocksdb->key_filters;
  const auto table = rig.table();
  for (int i = 0; i < 1000; ++i) ASSERT_NE(table.get("old" + std::to_string(i)), nullptr);
  EXPECT_EQ(filters.used(), 0U);
  for (int i = 0; i < 1000; ++i) ASSERT_EQ(table.get("new" + std::to_string(i)), nullptr);
  ASSERT_TRUE(comes_true([&] { return filters.used() > 0; }));
  rig.state->persist(true);
  rig.state->discard();
  for (int i = 0; i < 1000; ++i) ASSERT_NE(table.get("old" + std::to_string(i)), nullptr);
}

TEST(Spills, AFilterThatIsBuiltInSlicesMissesNoKey) {
  constexpr int kKeys = 110'000;
  const Rig rig(Kept::kInMemory);
  const auto open = [&] { return std::move(open_rocksdb(*rig.resources, rig.folder, {"a"}).engines[0]); };
  auto engine = open();
  for (int key = 0; key < kKeys; ++key) engine->put("k" + std::to_string(key), "");
  engine->commit();
  engine->persist(true);
  engine.reset();
  engine = open();
  std::string value;
  for (int miss = 0; miss < kKeys / 7; ++miss) ASSERT_FALSE(engine->get("missing", value));
  // These sort before the keys that the first slice has read.
  int spills = 0;
  const auto has_filter = [&] {
    engine->put("a" + std::to_string(spills++), "");
    engine->commit();
    engine->persist(true);
    const auto before = engine->erased_keys_passed();
    const std::string unknown = "z" + std::to_string(spills);
    engine->erase(unknown);
    engine->commit();
    engine->scan(unknown, unknown + '\0', Direction::kForward, [](auto, auto) { return true; });
    return engine->erased_keys_passed() == before;  // Only a filter can tell that it needs no tombstone.
  };
  ASSERT_TRUE(comes_true(has_filter));
  for (int key = 0; key < spills; ++key) ASSERT_TRUE(engine->get("a" + std::to_string(key), value)) << key;
  for (int key = 0; key < kKeys; key += 7) ASSERT_TRUE(engine->get("k" + std::to_string(key), value)) << key;
}

TEST(Spills, ANewDatabaseIsCreatedByItsFirstSpillOrCopy) {
  Rig rig(Kept::kInRocksDb);
  rig.state->persist(true);
  rig.table().put("k", "v", 0);
  rig.commit();
  EXPECT_THAT(values(rig.table().prefix("")), testing::ElementsAre("v"));
  EXPECT_TRUE(std::filesystem::is_empty(rig.folder));
  rig.reopen();
  EXPECT_EQ(rig.state->checkpointer()->write(rig.folder / "copy").front(), StorePosition{});
  EXPECT_TRUE(std::filesystem::exists(rig.folder / "copy/CURRENT"));
}

TEST(Spills, ManyTasksStayWithinOneBudgetAndIdleOnesGiveWay) {
  constexpr std::size_t kMemory = 400'000;
  Rig rig(Kept::kInMemory, kMemory);
  std::vector<std::unique_ptr<TaskState>> tasks;
  const auto fill = [&](TaskState& task, int round, std::size_t bytes) {
    KeyValueStore<std::string>(task, 0, rig.codec).put(std::to_string(round), std::string(bytes, 'x'), 0);
    task.apply({});
  };
  for (int i = 0; i < 12; ++i) {
    tasks.push_back(TaskState::open(rig.resources, rig.folder / std::to_string(i), {{.name = "store"}}));
  }
  fill(*tasks[0], 0, kMemory / 4);
  for (int round = 0; round < 12; ++round) {
    for (std::size_t task = 1; task < tasks.size(); ++task) {
      fill(*tasks[task], round, 5000);
      ASSERT_LE(usage_of(*rig.resources).memtable_bytes, kMemory / 2 * 5 / 4);
    }
  }
  EXPECT_TRUE(comes_true([&] { return table_bytes(rig.folder / "0") > 0; }));
  for (std::size_t task = 1; task < tasks.size(); ++task) EXPECT_EQ(tasks[task]->reader(0)->read({}).rows.size(), 12U);
  tasks.clear();
  EXPECT_EQ(usage_of(*rig.resources).memtable_bytes, 0U);
}

TEST(Spills, AReaderOnAnotherThreadSeesWholeCommitsMeanwhile) {
  constexpr std::size_t kKeys = 30;
  Rig rig(Kept::kInRocksDb, 20'000);
  const auto commit = [&](std::size_t number) {
    for (std::size_t key = 0; key < kKeys; ++key) {
      rig.table().erase(std::to_string(((number - 1) * kKeys) + key), 0);
      rig.table().put(std::to_string((number * kKeys) + key), std::to_string(number), 0);
    }
    rig.state->apply({});
  };
  commit(1);
  std::atomic<int> pages = 0;
  const std::jthread other([&, reader = rig.state->reader(Rig::kTable)](const std::stop_token& stop) {
    for (; !stop.stop_requested(); ++pages) {
      const auto rows = reader->read({}).rows;
      EXPECT_TRUE(rows.size() == kKeys && rows.front().value == rows.back().value);
    }
  });
  for (std::size_t number = 2; number < 100 || pages < 100; ++number) {
    commit(number);
    rig.state->persist(number % 20 == 0);
  }
}

TEST(BulkLoad, ItsFilesAreMergedOnlyOnceTheOtherLoadsHaveEnded) {
  constexpr int kSpills = 6;
  const Rig rig(Kept::kInMemory);
  std::filesystem::create_directories(rig.folder / "first");
  std::filesystem::create_directories(rig.folder / "second");
  const auto first = std::move(open_rocksdb(*rig.resources, rig.folder / "first", {"a"}).engines.front());
  auto second = std::move(open_rocksdb(*rig.resources, rig.folder / "second", {"a"}).engines.front());
  const auto spill = [&] {
    for (int count = 0; count < kSpills; ++count) {
      first->put("dkey", std::to_string(count));
      first->commit();
      first->persist(true);
    }
  };
  const auto files = [&] {
    const auto is_table = [](const auto& file) { return file.path().extension() == ".sst"; };
    return std::ranges::count_if(std::filesystem::directory_iterator(rig.folder / "first"), is_table);
  };
  first->set_bulk_loading(true);
  second->set_bulk_loading(true);
  spill();
  first->set_bulk_loading(false);
  spill();
  EXPECT_EQ(files(), 2 * kSpills);

  second.reset();
  EXPECT_TRUE(comes_true([&] { return files() < kSpills; }));
}

}  // namespace
}  // namespace millrace::state
