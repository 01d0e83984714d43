#include "common/kafka/wire/accumulator.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace millrace::kafka::wire {
namespace {

class Accumulating : public testing::Test {
 protected:
  void send(int partition, std::size_t bytes, std::int64_t* end_offset = nullptr) {
    const std::string value(bytes, 'v');
    accumulator_.append({.topic = topic_, .partition = partition, .value = value, .end_offset = end_offset}, 1,
                        closed_);
  }

  Accumulator accumulator_{{.batch_bytes = 1000, .record_bytes = 3000, .batch_records = 50, .open_bytes = 8000}};
  TopicHandle topic_ = accumulator_.topic("t");
  std::vector<ClosedBatch> closed_;
};

TEST_F(Accumulating, AFullBatchTakesAlongThoseThatAreHalfFull) {
  send(1, 600);
  send(2, 10);
  for (int i = 0; i < 5; ++i) send(0, 200);
  ASSERT_EQ(closed_.size(), 2U);
  EXPECT_EQ(closed_[0].partition, (Partition{"t", 1}));
  EXPECT_EQ(closed_[1].builder.count(), 4);
  EXPECT_LE(closed_[1].builder.size(), 1000U);
}

TEST_F(Accumulating, ABatchHasNoMoreRecordsThanItsLimit) {
  for (int i = 0; i < 51; ++i) send(0, 0);
  ASSERT_EQ(closed_.size(), 1U);
  EXPECT_EQ(closed_[0].builder.count(), 50);
}

TEST_F(Accumulating, ALargeRecordHasABatchToItself) {
  for (const std::size_t bytes : {10U, 2000U, 10U}) send(0, bytes);
  accumulator_.close_all(closed_);
  EXPECT_EQ(closed_.size(), 3U);
  EXPECT_THAT([&] { send(0, 3000); }, testing::ThrowsMessage<Error>(testing::HasSubstr("larger than 3000 bytes")));
}

TEST_F(Accumulating, MemoryIsBoundedOnAnyNumberOfPartitions) {
  int records = 0;
  for (int i = 0; i < 5000; ++i) {
    send(i % 500, 100);
    ASSERT_LE(accumulator_.bytes(), 8000U);
  }
  accumulator_.close_all(closed_);
  for (const ClosedBatch& batch : closed_) records += batch.builder.count();
  EXPECT_EQ(records, 5000);
  EXPECT_EQ(accumulator_.bytes(), 0U);
}

TEST_F(Accumulating, NotesTheLastRecordThatWantsItsOffset) {
  std::int64_t end = 0;
  for (std::int64_t* wanted : {&end, &end, static_cast<std::int64_t*>(nullptr)}) send(0, 1, wanted);
  accumulator_.close_all(closed_);
  ASSERT_EQ(closed_.at(0).ends.size(), 1U);
  EXPECT_EQ(closed_[0].ends[0].records, 2);
}

}  // namespace
}  // namespace millrace::kafka::wire
