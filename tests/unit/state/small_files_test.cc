// A store that trickles spills once a minute for months.
#include "worker/state/engines/small_files.h"

#include <algorithm>
#include <cstdint>
#include <numeric>

#include "tests/unit/state/fixture.h"

namespace millrace::state {
namespace {

std::ptrdiff_t table_files(const std::filesystem::path& folder) {
  const auto is_table = [](const auto& file) { return file.path().extension() == ".sst"; };
  return std::ranges::count_if(std::filesystem::directory_iterator(folder), is_table);
}

TEST(SmallFiles, DoNotPileUpWhenKeysOnlyIncrease) {
  constexpr std::size_t kSpills = 150;
  Rig rig(Kept::kInRocksDb);
  for (std::size_t spill = 0; spill < kSpills; ++spill) {
    rig.table().put(std::to_string(1000 + spill), "v", 0);
    rig.commit();
    rig.state->persist(true);
  }
  rig.reopen();
  EXPECT_LT(table_files(rig.folder), 40);
  EXPECT_EQ(values(rig.table().prefix("")).size(), kSpills);
}

TEST(SmallFiles, AreFewAndSeldomRewrittenAfterMonths) {
  constexpr std::uint64_t kSpills = 20'000;
  constexpr std::uint64_t kSpillBytes = 5000;
  std::vector<std::uint64_t> sizes;
  std::uint64_t rewritten = 0;
  std::size_t most_files = 0;
  for (std::uint64_t spill = 0; spill < kSpills; ++spill) {
    sizes.push_back(kSpillBytes);
    most_files = std::max(most_files, sizes.size());
    const std::span<const std::uint64_t> run = find_small_neighbours(sizes);
    if (run.empty()) continue;
    const std::uint64_t bytes = std::accumulate(run.begin(), run.end(), std::uint64_t{0});
    rewritten += bytes;
    const auto first = sizes.begin() + (run.data() - sizes.data());
    *first = bytes;
    sizes.erase(first + 1, first + std::ssize(run));
  }
  EXPECT_LT(most_files, 50U);
  EXPECT_LT(rewritten, 12 * kSpills * kSpillBytes);
}

TEST(SmallFiles, ThoseOfABusyStoreAreLeftAlone) {
  EXPECT_TRUE(find_small_neighbours(std::vector<std::uint64_t>(1000, 1'100'000)).empty());
}

}  // namespace
}  // namespace millrace::state
