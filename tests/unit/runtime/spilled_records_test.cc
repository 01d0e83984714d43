#include "worker/runtime/tasks/spilled_records.h"

#include <gtest/gtest.h>

namespace millrace::runtime {
namespace {

struct Headers final : topology::HeaderSource {
  std::span<const HeaderView> headers() override { return all; }
  std::vector<HeaderView> all;
};

TEST(SpilledRecords, KeepNullsEmptiesAndHeaders) {
  SpillFiles files(testing::TempDir());
  SpilledRecords spilled(files);
  Headers headers;
  headers.all = {{"trace", "1"}, {"", ""}, {"trace", std::nullopt}};
  spilled.add({std::nullopt, "", -1, 7, &headers});
  spilled.add({"", std::nullopt, 5, 9});
  spilled.seal();

  topology::InputRecord record = spilled.front();
  EXPECT_EQ(std::tie(record.key, record.value, record.timestamp, record.offset), std::tuple(std::nullopt, "", -1, 7));
  const std::span<const HeaderView> read = record.headers->headers();
  ASSERT_EQ(read.size(), headers.all.size());
  for (std::size_t index = 0; index < read.size(); ++index) {
    EXPECT_EQ(read[index].name, headers.all[index].name);
    EXPECT_EQ(read[index].value, headers.all[index].value);
  }
  spilled.pop();
  record = spilled.front();
  EXPECT_EQ(std::tie(record.key, record.value, record.timestamp, record.offset), std::tuple("", std::nullopt, 5, 9));
  EXPECT_TRUE(record.headers->headers().empty());
  spilled.pop();
  EXPECT_TRUE(spilled.empty());
}

TEST(SpilledRecords, ShareAFileAndKeepNoLargeRecordInMemory) {
  constexpr std::int64_t kRecords = 300;
  const auto is_large = [](std::int64_t offset) { return offset % 100 == 50; };
  const auto value = [&](std::size_t input, std::int64_t offset) {
    return std::string(is_large(offset) ? 300'000 : static_cast<std::size_t>(offset), static_cast<char>('a' + input));
  };
  SpillFiles files(testing::TempDir());
  std::vector<std::unique_ptr<SpilledRecords>> inputs;
  for (std::size_t input = 0; input < 3; ++input) {
    inputs.push_back(std::make_unique<SpilledRecords>(files));
    for (std::int64_t offset = 0; offset < kRecords; ++offset)
      inputs[input]->add({"k", value(input, offset), 0, offset});
    inputs[input]->seal();
  }
  inputs[1].reset();

  for (std::int64_t offset = 0; offset < kRecords; ++offset) {
    for (const std::size_t input : {0U, 2U}) {
      ASSERT_FALSE(inputs[input]->empty());
      ASSERT_EQ(inputs[input]->front().offset, offset);
      ASSERT_EQ(inputs[input]->unload(), is_large(offset));
      ASSERT_EQ(inputs[input]->front().value, value(input, offset));
      inputs[input]->pop();
      inputs[input]->unload();
    }
  }
  EXPECT_TRUE(inputs[0]->empty() && inputs[2]->empty());
}

}  // namespace
}  // namespace millrace::runtime
