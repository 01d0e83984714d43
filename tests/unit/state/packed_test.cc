// The parts of the layer that holds commits until they spill.
#include <algorithm>
#include <random>
#include <string>
#include <vector>

#include "tests/unit/state/fixture.h"
#include "worker/state/engines/key_filter.h"
#include "worker/state/engines/packed_table.h"
#include "worker/state/engines/rocksdb_resources.h"

namespace millrace::state {
namespace {

std::shared_ptr<MemoryAccount> account_of(std::size_t limit) { return make_resources(8 * limit)->rocksdb->key_filters; }

std::vector<std::uint64_t> hashes(std::size_t from, std::size_t to) {
  std::vector<std::uint64_t> all;
  for (; from < to; ++from) all.push_back(hash_key(std::to_string(from)));
  return all;
}

TEST(KeySort, AgreesWithAPlainSort) {
  std::mt19937 random(1);
  for (const std::size_t stretches : {0, 1, 3, 12}) {
    PackedLog log;
    std::vector<SortedRef> rows;
    std::vector<std::string> expected;
    for (int i = 0; i < 3000; ++i) {
      // Keys tie for long stretches, and some differ only in how many zeros they end with.
      std::string key;
      for (std::size_t stretch = 0; stretch < stretches; ++stretch) key.append(9, random() % 40 == 0 ? '\xff' : 'a');
      for (auto size = random() % 12; size > 0; --size) key.push_back(static_cast<char>(random() % 3 * random()));
      rows.push_back({.ref = log.append(expected.emplace_back(key), "", 0)});
    }
    sort_by_key(rows, log);
    std::ranges::sort(expected);
    for (std::size_t at = 0; at < rows.size(); ++at) ASSERT_EQ(log.row(rows[at].ref).key, expected[at]) << stretches;
  }
}

TEST(PackedLog, WastesLittleOnRowsOfAnySize) {
  PackedLog log;
  std::vector<std::pair<PackedLog::Ref, std::string>> rows;
  for (std::size_t i = 0; i < 60; ++i) {
    const std::string value(i % 2 == 0 ? i : i * 2000, static_cast<char>('a' + i));
    rows.emplace_back(log.append("key", value, 0), value);
  }
  for (const auto& [ref, value] : rows) ASSERT_TRUE(log.row(ref).value == value);
  EXPECT_LT(log.bytes(), log.used_bytes() * 5 / 4);
}

TEST(PackedTable, FreesWhatIsOverwrittenOrForgotten) {
  const auto account = account_of(0);
  {
    PackedTable table(account);
    for (std::size_t i = 0; i < 20'000; ++i) {
      const std::string key = std::to_string(i);
      table.put("hot", hash_key("hot"), std::string(i % 100, 'x'));
      table.put(key, hash_key(key), "value");
      table.forget(key, hash_key(key));
      ASSERT_LT(table.end_batch(), 8000U);
    }
    EXPECT_EQ(table.find("hot", hash_key("hot")).value, std::string(99, 'x'));
    EXPECT_EQ(account->used(), table.end_batch());
  }
  EXPECT_EQ(account->used(), 0U);
}

TEST(KeyFilter, KnowsAllThatItWasGivenAndFewOthers) {
  KeyFilter filter(account_of(1'000'000));
  EXPECT_FALSE(filter.may_contain(hash_key("")));
  const auto given = hashes(0, 40'000);
  ASSERT_TRUE(filter.add(given, 0));
  const std::size_t size = filter.size();
  ASSERT_TRUE(filter.add(given, 0));
  EXPECT_EQ(filter.size(), size);
  const auto contained = [&](std::uint64_t hash) { return filter.may_contain(hash); };
  EXPECT_TRUE(std::ranges::all_of(given, contained));
  EXPECT_LT(std::ranges::count_if(hashes(40'000, 80'000), contained), 40'000 / 20);
}

TEST(KeyFilter, StaysWithinItsAccount) {
  const auto account = account_of(10'000);
  KeyFilter filter(account);
  EXPECT_FALSE(filter.add(hashes(0, 10'000), 0));
  EXPECT_THAT(account->used(), testing::AllOf(testing::Gt(0), testing::Le(10'000)));
}

}  // namespace
}  // namespace millrace::state
