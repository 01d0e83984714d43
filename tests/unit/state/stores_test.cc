#include <atomic>
#include <thread>

#include "tests/unit/state/fixture.h"

namespace millrace::state {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::ThrowsMessage;

class CountingCodec final : public Codec<std::string> {
 public:
  void encode(const std::string& value, std::string& out) override {
    ++encoded;
    out += value;
  }
  std::string decode(std::string_view bytes) override {
    ++decoded;
    return std::string(bytes);
  }
  [[nodiscard]] std::size_t heap_bytes(const std::string& value) const override { return value.size(); }

  int encoded = 0;
  int decoded = 0;
};

class Stores : public testing::TestWithParam<Kept> {
 protected:
  Rig rig_{GetParam()};
};

INSTANTIATE_TEST_SUITE_P(Engines, Stores, testing::Values(Kept::kInRocksDb, Kept::kInMemory, Kept::kByUser), name_of);

TEST_P(Stores, ScansSeeTheBufferOverCommittedData) {
  const auto table = rig_.table();
  for (const char* key : {"", "a", "ab", "b", "\xff", "\xff\xff"}) table.put(key, "old "s + key, 1);
  rig_.commit();
  table.put("aa", "new", 2);
  table.erase("ab", 2);
  table.put("b", "changed", 3);

  EXPECT_EQ(table.get("b")->timestamp, 3);
  EXPECT_EQ(table.get("ab"), nullptr);
  EXPECT_THAT(values(table.range("a", "b")), ElementsAre("old a", "new", "changed"));
  EXPECT_THAT(values(table.range(std::nullopt, "aa", Direction::kBackward)), ElementsAre("new", "old a", "old "));
  EXPECT_THAT(values(table.range("b", "a")), IsEmpty());
  EXPECT_THAT(values(table.prefix("a")), ElementsAre("old a", "new"));
  EXPECT_THAT(values(table.prefix("\xff")), ElementsAre("old \xff", "old \xff\xff"));

  rig_.state->discard();
  EXPECT_THAT(values(table.range("a", "b")), ElementsAre("old a", "old ab", "old b"));
}

TEST_P(Stores, WhatComesAndGoesWithinACommitIsLoggedOnlyIfItIsTheNewest) {
  const auto sessions = rig_.sessions();
  for (const Millis end : {10, 20, 30}) {
    sessions.slot("k", 10, end).set("grown", end);
    sessions.erase("k", 10, end, end);
  }
  rig_.commit();
  ASSERT_EQ(rig_.changelog.records.size(), 1U);
  EXPECT_EQ(rig_.changelog.records[0].timestamp, 30);
}

TEST_P(Stores, WindowsThatLeftTheCacheAreStillFound) {
  const auto windows = rig_.windows();
  const std::string large(20'000, 'x');
  for (Millis start = 0; start < 500; ++start) {
    windows.slot("k", start).set(large, start);
    if (start % 50 == 49) rig_.commit();
  }
  for (Millis start = 0; start < 500; ++start) ASSERT_NE(windows.get("k", start), nullptr) << start;
}

TEST_P(Stores, AWindowAtTheEndOfTimeIsFoundOutsideTheCache) {
  rig_.windows().put("k", kLatest, "last", 0);
  rig_.commit();
  rig_.state->discard();
  EXPECT_NE(rig_.windows().get("k", kLatest), nullptr);
}

TEST_P(Stores, ScansAndLookupsStayRightAfterManyInVain) {
  const auto join = rig_.join();
  const auto table = rig_.table();
  for (int round = 0; round < 3; ++round) {
    for (int i = 0; i < 11'000; ++i) {
      const std::string key = std::to_string(round) + "-" + std::to_string(i);
      ASSERT_THAT(values(join.fetch(key, 0, 100)), IsEmpty());
      ASSERT_EQ(table.get(key), nullptr);
      if (i % 100 != 0) continue;
      join.put(key, 50, key, 50);
      table.put(key, key, 50);
    }
    rig_.commit();
    if (round == 1) rig_.state->persist(true);
    rig_.state->discard();
    for (int earlier = 0; earlier <= round; ++earlier) {
      const std::string key = std::to_string(earlier) + "-700";
      EXPECT_THAT(values(join.fetch(key, 0, 100)), ElementsAre(key));
      EXPECT_NE(table.get(key), nullptr);
    }
  }
}

TEST_P(Stores, AScanOfOneKeyShowsWhatIsWrittenMeanwhile) {
  const auto windows = rig_.windows();
  for (const bool commits : {false, true}) {
    for (Millis start = 0; start < 6; ++start) {
      windows.put("k", start, "old", 0);
      if (start == 3) rig_.commit();
      if (start == 3) rig_.state->discard();
    }
    auto scan = windows.fetch("k", 0, 5);
    EXPECT_EQ(scan.next()->time, 0);
    for (const Millis start : {1, 4}) windows.erase("k", start, 0);
    for (const Millis start : {2, 5}) windows.put("k", start, "new", 0);
    if (commits) rig_.commit();
    if (commits) rig_.state->discard();
    EXPECT_THAT(values(std::move(scan)), ElementsAre("new", "old", "new"));
  }
}

TEST_P(Stores, TheCacheShrinksWhileNoKeyRepeatsAndGrowsWhenTheyDo) {
  const auto codec = std::make_shared<CountingCodec>();
  rig_.codec = codec;
  const auto table = rig_.table();
  const std::string value(1000, 'x');
  constexpr int kFitting = 300;
  int keys = 0;
  for (; keys < 2000; ++keys) {
    table.put(std::to_string(keys), value, 0);
    if (keys % 100 == 99) rig_.commit();
  }
  const auto decoded_in_round = [&] {
    codec->decoded = 0;
    for (int key = keys - kFitting; key < keys; ++key) EXPECT_NE(table.get(std::to_string(key)), nullptr);
    rig_.commit();
    return codec->decoded;
  };
  EXPECT_GT(decoded_in_round(), kFitting * 3 / 4);
  for (int round = 0; round < 5; ++round) decoded_in_round();
  EXPECT_EQ(decoded_in_round(), 0);
}

TEST_P(Stores, ChangelogsHaveKafkaStreamsLayout) {
  rig_.table().put("k", "", 7);
  rig_.table().erase("gone", 8);
  rig_.windows().put("k", 0x0102, "w", 9);
  rig_.join().put("k", 5, "first", 5);
  rig_.join().put("k", 5, "second", 5);
  rig_.sessions().put("k", 1, 2, "s", 10);
  rig_.commit();
  EXPECT_THAT(rig_.changelog.records, ElementsAre(Logged{0, "k", "", 7}, Logged{0, "gone", std::nullopt, 8},
                                                  Logged{1, "k\0\0\0\0\0\0\1\2\0\0\0\0"s, "w", 9},
                                                  Logged{2, "k\0\0\0\0\0\0\0\5\0\0\0\1"s, "first", 5},
                                                  Logged{2, "k\0\0\0\0\0\0\0\5\0\0\0\2"s, "second", 5},
                                                  Logged{3, "k\0\0\0\0\0\0\0\2\0\0\0\0\0\0\0\1"s, "s", 10}));
}

TEST_P(Stores, AStoreWithoutAChangelogLogsNothing) {
  rig_.definitions[Rig::kTable].logged = false;
  rig_.reopen();
  rig_.table().put("k", "v", 1);
  rig_.commit();
  EXPECT_THAT(rig_.changelog.records, IsEmpty());
  EXPECT_THAT(values(rig_.table().prefix("")), ElementsAre("v"));
}

TEST_P(Stores, AHotValueIsEncodedOncePerCommitAndNeverDecoded) {
  const auto codec = std::make_shared<CountingCodec>();
  rig_.codec = codec;
  const auto table = rig_.table();
  for (int commit = 0; commit < 3; ++commit) {
    for (int i = 0; i < 100; ++i) {
      const auto slot = table.slot("hot");
      slot.value() += 'x';
      slot.save(i);
    }
    rig_.commit();
  }
  EXPECT_EQ(table.get("hot")->value.size(), 300);
  EXPECT_EQ(codec->encoded, 3);
  EXPECT_EQ(codec->decoded, 0);
}

TEST_P(Stores, DecodedEntriesAreBoundedAndTheRecentOnesStay) {
  const auto codec = std::make_shared<CountingCodec>();
  rig_.codec = codec;
  const auto table = rig_.table();
  const std::string large(10'000, 'x');
  for (int i = 0; i < 500; ++i) table.put(std::to_string(i), large, 0);
  EXPECT_GT(rig_.state->buffered_bytes(), 500 * large.size());
  rig_.commit();
  EXPECT_EQ(rig_.state->buffered_bytes(), 0);

  EXPECT_EQ(table.get("499")->value, large);
  EXPECT_EQ(codec->decoded, 0);
  for (int i = 0; i < 500; ++i) EXPECT_EQ(table.get(std::to_string(i))->value, large);
  EXPECT_GT(codec->decoded, 400);
  EXPECT_GT(rig_.state->buffered_bytes(), 400 * large.size()) << "reads alone must bring on a commit";
}

TEST_P(Stores, RetentionGoesByTheNewestWrite) {
  const auto windows = rig_.windows();
  windows.put("k", 1000, "old", 0);
  windows.put("k", 1001, "kept", 0);
  rig_.commit();
  windows.put("other", 1000 + Rig::kRetention, "new", 0);
  windows.put("k", 999, "too late", 0);
  EXPECT_EQ(windows.get("k", 1000), nullptr);
  EXPECT_THAT(values(windows.fetch("k", kEarliest, kLatest)), ElementsAre("kept"));
  EXPECT_EQ(rig_.state->horizon(Rig::kWindows)->newest, 1001);
  rig_.commit();
  EXPECT_EQ(rig_.state->horizon(Rig::kWindows)->expired_before, 1001);
  EXPECT_EQ(rig_.state->horizon(Rig::kTable), std::nullopt);
  EXPECT_THAT(values(windows.by_time(kEarliest, kLatest)), ElementsAre("kept", "new"));
}

TEST_P(Stores, TakesExtremeTimesAndEndlessRetention) {
  rig_.definitions[Rig::kWindows].retention_ms = kLatest;
  rig_.reopen();
  const auto windows = rig_.windows();
  windows.put("k", 1, "first", 0);
  windows.put("k", kLatest, "last", 0);
  rig_.commit();
  EXPECT_THAT(values(windows.fetch("k", kEarliest, kLatest)), ElementsAre("first", "last"));
  EXPECT_THAT(values(windows.by_time(kEarliest, kLatest, Direction::kBackward)), ElementsAre("last", "first"));
}

TEST_P(Stores, DuplicatesKeepTheirOrderAcrossRestartsAndAWrapOfTheSequence) {
  const std::string almost_wrapped = "k\0\0\0\0\0\0\0\5\x7f\xff\xff\xfe"s;
  rig_.changelog.write(Rig::kJoin, {almost_wrapped, "0", 5});
  for (const char* value : {"1", "2", "3", "4"}) {
    rig_.reopen();
    rig_.replay_tail();
    rig_.join().put("k", 5, value, 5);
    rig_.commit();
  }
  EXPECT_THAT(values(rig_.join().fetch("k", 5, 5)), ElementsAre("2", "3", "4", "0", "1"));
}

TEST_P(Stores, RefusesAChangelogOfAnotherKind) {
  const std::vector<ChangelogRecord> records{{"short", "v", 0}};
  EXPECT_THAT([&] { rig_.state->restore(Rig::kWindows, records, {.offset = 1}); },
              ThrowsMessage<std::runtime_error>(HasSubstr("store 'windows'")));
  EXPECT_EQ(rig_.state->position(Rig::kWindows), StorePosition{});
}

TEST_P(Stores, RefusesAWriteThatTheChangelogMissed) {
  rig_.state->write_changelogs(rig_.changelog);
  rig_.table().put("k", "v", 0);
  EXPECT_THROW(rig_.state->apply({}), std::logic_error);
}

TEST_P(Stores, WipeEmptiesOneStore) {
  rig_.table().put("k", "v", 0);
  rig_.windows().put("k", 10 * Rig::kRetention, "v", 0);
  rig_.commit();
  rig_.state->wipe(Rig::kWindows);
  EXPECT_EQ(rig_.state->position(Rig::kWindows), StorePosition{});
  rig_.windows().put("k", 1, "early", 0);
  EXPECT_THAT(values(rig_.windows().by_time(kEarliest, kLatest)), ElementsAre("early"));
  EXPECT_THAT(values(rig_.table().prefix("")), ElementsAre("v"));
}

TEST_P(Stores, ReadersSeeOnlyCommittedDataAndOutliveTheState) {
  const auto reader = rig_.state->reader(Rig::kTable);
  std::string value;
  rig_.table().put("k", "v", 7);
  EXPECT_EQ(reader->get("k", value), std::nullopt);
  const auto before = reader->changes();
  rig_.commit();
  EXPECT_EQ(reader->get("k", value), 7);
  EXPECT_EQ(value, "v");
  const auto after = reader->changes();
  EXPECT_GT(after, before);
  rig_.commit();
  EXPECT_EQ(reader->changes(), after);
  EXPECT_EQ(reader->position(), rig_.end());

  rig_.reopen();
  EXPECT_THROW(reader->get("k", value), StoreUnavailable);
  EXPECT_THROW(std::ignore = reader->read({}), StoreUnavailable);
}

TEST_P(Stores, AReaderOnAnotherThreadSeesWholeCommits) {
  const auto reader = rig_.state->reader(Rig::kTable);
  std::atomic<int> pages = 0;
  const std::jthread other([&] {
    try {
      for (;; ++pages) {
        const auto rows = reader->read({}).rows;
        EXPECT_TRUE(rows.empty() || (rows.size() == 2 && rows[0].value == rows[1].value));
      }
    } catch (const StoreUnavailable&) {
      SUCCEED();
    }
  });
  for (int i = 0; i < 300 || pages < 300; ++i) {
    for (const char* key : {"a", "b"}) rig_.table().put(key, std::to_string(i), 0);
    rig_.state->apply({});
    if (i % 100 == 99) rig_.state->wipe(Rig::kTable);
  }
  rig_.state.reset();
}

TEST_P(Stores, APageFindsRowsFarApart) {
  for (int i = 0; i < 20'000; ++i) rig_.windows().put(std::to_string(100'000 + i), i % 9000 == 0 ? 2 : 1, "v", 0);
  rig_.commit();
  std::vector<std::string> keys;
  for (const Row& row : rig_.state->reader(Rig::kWindows)->read({.from_time = 2}).rows) keys.push_back(row.id.key);
  EXPECT_THAT(keys, ElementsAre("100000", "109000", "118000"));
}

}  // namespace
}  // namespace millrace::state
