#include "state-backup/record_file.h"

#include <fmt/format.h>

#include <string_view>
#include <utility>

#include "state-backup/manifest.h"

// "MRRF", version u8; then for each record: size u32, offset i64, timestamp i64, key, value, and a name and a value for
// each header. Each of those is a length i32, which is -1 for null, and that many bytes. Integers are big-endian.
namespace millrace::backup {
namespace {

constexpr std::string_view kMark = "MRRF";
constexpr char kVersion = 1;
constexpr std::size_t kBufferBytes = std::size_t{256} << 10U;

std::size_t size_of(NullableBytes bytes) { return sizeof(std::int32_t) + (bytes ? bytes->size() : 0); }

void append(std::string& out, NullableBytes bytes) {
  append_big_endian(out, bytes ? static_cast<std::int32_t>(bytes->size()) : -1);
  if (bytes) out.append(*bytes);
}

[[noreturn]] void throw_damaged(const std::filesystem::path& path) {
  throw Error(fmt::format("the file {} is damaged", path.filename().string()));
}

}  // namespace

RecordFileWriter::RecordFileWriter(std::filesystem::path path)
    : path_(std::move(path)), out_(path_, std::ios::binary), buffer_(std::string(kMark) + kVersion) {}

void RecordFileWriter::add(const FileRecord& record) {
  std::size_t size = sizeof(record.offset) + sizeof(record.timestamp) + size_of(record.key) + size_of(record.value);
  for (const HeaderView& header : record.headers) size += size_of(header.name) + size_of(header.value);
  append_big_endian(buffer_, static_cast<std::uint32_t>(size));
  append_big_endian(buffer_, record.offset);
  append_big_endian(buffer_, record.timestamp);
  append(buffer_, record.key);
  append(buffer_, record.value);
  for (const HeaderView& header : record.headers) {
    append(buffer_, header.name);
    append(buffer_, header.value);
  }
  if (buffer_.size() >= kBufferBytes) write_buffer();
}

void RecordFileWriter::finish() {
  write_buffer();
  out_.close();
}

void RecordFileWriter::write_buffer() {
  if (!out_.write(buffer_.data(), std::ssize(buffer_)).flush()) {
    throw Error(fmt::format("could not write {}; is its disk full?", path_.string()));
  }
  written_ += buffer_.size();
  buffer_.clear();
}

RecordFileReader::RecordFileReader(std::filesystem::path path) : path_(std::move(path)), in_(path_, std::ios::binary) {
  if (!in_) throw Error("could not read " + path_.string());
  left_ = std::filesystem::file_size(path_);
  fill(kMark.size() + 1);
  if (!buffer_.starts_with(kMark)) throw_damaged(path_);
  if (buffer_.back() != kVersion) {
    throw NewerFormat(fmt::format("the file {} has format {}, which this version cannot read",
                                  path_.filename().string(), static_cast<int>(buffer_.back())));
  }
}

const FileRecord* RecordFileReader::next() {
  if (left_ == 0) return nullptr;
  fill(sizeof(std::uint32_t));
  fill(read_big_endian<std::uint32_t>(buffer_));
  std::string_view rest = buffer_;
  const auto take = [&](std::size_t bytes) {
    if (bytes > rest.size()) throw_damaged(path_);
    return std::exchange(rest, rest.substr(bytes)).substr(0, bytes);
  };
  const auto take_nullable = [&]() -> NullableBytes {
    const auto size = read_big_endian<std::int32_t>(take(sizeof(std::int32_t)));
    return size < 0 ? NullableBytes() : take(static_cast<std::size_t>(size));
  };
  record_.offset = read_big_endian<std::int64_t>(take(sizeof(record_.offset)));
  record_.timestamp = read_big_endian<Millis>(take(sizeof(record_.timestamp)));
  record_.key = take_nullable();
  record_.value = take_nullable();
  headers_.clear();
  while (!rest.empty()) headers_.push_back({take_nullable().value_or(""), take_nullable()});
  record_.headers = headers_;
  return &record_;
}

void RecordFileReader::fill(std::uint64_t bytes) {
  if (bytes > left_) throw_damaged(path_);
  left_ -= bytes;
  buffer_.resize(bytes);
  if (!in_.read(buffer_.data(), std::ssize(buffer_))) throw Error("could not read " + path_.string());
}

}  // namespace millrace::backup
