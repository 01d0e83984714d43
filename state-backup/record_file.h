#pragma once

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <span>
#include <string>
#include <vector>

#include "common/base/bytes.h"
#include "common/base/clock.h"

// A savepoint's files of Kafka records: a store's entries as its changelog has them, or a partition's unread records.
// Both classes throw Error.
namespace millrace::backup {

struct FileRecord {
  NullableBytes key;
  NullableBytes value;
  Millis timestamp = 0;
  std::int64_t offset = 0;
  std::span<const HeaderView> headers;
};

class RecordFileWriter {
 public:
  explicit RecordFileWriter(std::filesystem::path path);

  void add(const FileRecord& record);
  [[nodiscard]] std::uint64_t bytes() const { return written_ + buffer_.size(); }

  // The last call. Without it the file is not whole.
  void finish();

 private:
  void write_buffer();

  std::filesystem::path path_;
  std::ofstream out_;
  std::string buffer_;
  std::uint64_t written_ = 0;
};

class RecordFileReader {
 public:
  explicit RecordFileReader(std::filesystem::path path);

  // Null after the last. Valid until the next call.
  const FileRecord* next();

 private:
  void fill(std::uint64_t bytes);

  std::filesystem::path path_;
  std::ifstream in_;
  std::uint64_t left_ = 0;
  std::string buffer_;
  std::vector<HeaderView> headers_;
  FileRecord record_;
};

}  // namespace millrace::backup
