#include <gmock/gmock.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <functional>
#include <string>
#include <vector>

#include "state-backup/manifest.h"
#include "state-backup/record_file.h"
#include "state-backup/savepoint_store.h"

namespace millrace::backup {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;
using testing::ThrowsMessage;

bool never() { return false; }

class Savepoints : public testing::Test {
 protected:
  Savepoints() { fs::create_directories(root_); }
  void TearDown() override { fs::remove_all(root_); }

  Savepoint put_part(const std::string& attempt, int partition) {
    Savepoint part{.name = "s", .attempt = attempt, .topics = {{"in", {.partitions = 2}}}};
    SavedTask task{.subtopology = "sums", .partition = partition, .inputs = {{"in", {.offset = 5}}}};
    std::ofstream(root_ / "rows.sums") << attempt;
    task.files.push_back(store_.put_file(part, task, root_ / "rows.sums", never));
    task.stores.push_back({.storage_name = "sums", .rows = "rows.sums"});
    part.tasks.push_back(task);
    store_.put_part(part, static_cast<std::size_t>(1 - partition), never);
    return part;
  }

  fs::path root_ = fs::path(testing::TempDir()) / ("millrace-savepoints-" + std::to_string(getpid()));
  SavepointStore store_{open_folder_store(root_ / "store"), 0};
};

TEST_F(Savepoints, ExistsOnlyOnceEveryPartHasBeenJoined) {
  const Savepoint first = put_part("1", 0);
  EXPECT_THROW(store_.complete("s", "1", 2, never), Error);
  const Savepoint second = put_part("1", 1);
  EXPECT_FALSE(store_.find("s", never));
  EXPECT_THAT(store_.names(never), testing::IsEmpty());
  store_.complete("s", "1", 2, never);
  EXPECT_THAT(store_.find("s", never).value().tasks, testing::ElementsAre(first.tasks[0], second.tasks[0]));
  EXPECT_THAT(store_.names(never), testing::ElementsAre("s"));
}

TEST_F(Savepoints, AFormerLeadersLateAttemptDoesNotReplaceTheLastOne) {
  for (const char* attempt : {"2", "1"}) {
    put_part(attempt, 1);
    store_.complete("s", attempt, 1, never);
  }
  const Savepoint found = store_.find("s", never).value();
  EXPECT_EQ(found.attempt, "2");
  store_.erase("s", [](std::string_view attempt) { return attempt < "2"; }, never);
  store_.get_file(found, found.tasks[0], found.tasks[0].files[0], {}, never);
  EXPECT_FALSE(fs::exists(root_ / "store/data/s/1/sums_1/rows.sums"));
}

TEST_F(Savepoints, RefusesAnIndexThatIsDamagedNewerOrLeavesItsFolder) {
  const Savepoint good = put_part("1", 0);
  const auto refusal = [&](const std::function<void(Savepoint&)>& change, const char* words) {
    Savepoint bad = good;
    change(bad);
    EXPECT_THAT([&] { decode_savepoint(encode_savepoint(bad)); }, ThrowsMessage<Error>(HasSubstr(words)));
  };
  refusal([](Savepoint& bad) { bad.tasks[0].files[0].name = "../x"; }, "leave its folder");
  refusal([](Savepoint& bad) { bad.tasks[0].subtopology = "../x"; }, "leave its folder");
  refusal([](Savepoint& bad) { bad.tasks[0].files.clear(); }, "lacks its file");
  refusal([](Savepoint& bad) { bad.tasks[0].partition = 2; }, "no partition");
  refusal([](Savepoint& bad) { bad.tasks[0].stores[0].changelog = "in"; }, "no partition of its own");
  const auto edited = [&](std::string_view from, std::string_view to) {
    std::string text = encode_savepoint(good);
    return decode_savepoint(text.replace(text.find(from), from.size(), to));
  };
  EXPECT_EQ(edited("sums", "sums"), good);
  EXPECT_THAT([&] { edited("\"offset\":5", "\"offset\":6"); }, ThrowsMessage<Error>(HasSubstr("checksum")));
  EXPECT_THROW(edited("\"format\":1", "\"format\":2"), NewerFormat);
}

TEST_F(Savepoints, RecordsReadBackWithNullsAndHeadersAndACutFileIsNoticed) {
  const std::vector<HeaderView> headers{{"a", std::nullopt}, {"", "b"}};
  const std::string large(300'000, 'x');
  RecordFileWriter writer(root_ / "file");
  writer.add({std::nullopt, "", 0, 7, headers});
  writer.add({large, std::nullopt, -1, 9});
  writer.finish();

  RecordFileReader reader(root_ / "file");
  const FileRecord* record = reader.next();
  EXPECT_EQ(std::tie(record->key, record->value, record->offset), std::tuple(NullableBytes(), NullableBytes(""), 7));
  ASSERT_EQ(record->headers.size(), 2U);
  EXPECT_EQ(std::pair(record->headers[0].value, record->headers[1].value),
            std::pair(NullableBytes(), NullableBytes("b")));
  record = reader.next();
  EXPECT_TRUE(record->key == large && !record->value && record->timestamp == -1 && record->headers.empty());
  EXPECT_EQ(reader.next(), nullptr);

  fs::resize_file(root_ / "file", 1000);
  RecordFileReader cut(root_ / "file");
  cut.next();
  EXPECT_THROW(cut.next(), Error);
  std::ofstream(root_ / "file") << "MRRF\x02";
  EXPECT_THROW(RecordFileReader(root_ / "file"), NewerFormat);
}

}  // namespace
}  // namespace millrace::backup
