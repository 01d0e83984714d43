#include "worker/runtime/tasks/spilled_records.h"

#include <algorithm>
#include <cstring>

// A record is a Prefix, and then fields: its key, its value, and each header's name and value. A field is behind its
// size. Only the process that wrote a file reads it.
namespace millrace::runtime {
namespace {

constexpr std::int64_t kFileBytes = std::int64_t{256} << 20U;
constexpr std::size_t kWriteBytes = std::size_t{128} << 10U;
constexpr std::size_t kReadBytes = std::size_t{8} << 10U;
constexpr std::int32_t kNull = -1;

struct Prefix {
  std::size_t bytes = 0;  // Of the whole record.
  std::int64_t offset = 0;
  Millis timestamp = 0;
};

void append_field(std::string& out, NullableBytes field) {
  append_big_endian(out, field ? static_cast<std::int32_t>(field->size()) : kNull);
  out += field.value_or("");
}

NullableBytes take_field(std::string_view& rest) {
  const auto size = read_big_endian<std::int32_t>(rest);
  rest.remove_prefix(sizeof(size));
  if (size == kNull) return std::nullopt;
  const std::string_view field = rest.substr(0, static_cast<std::size_t>(size));
  rest.remove_prefix(field.size());
  return field;
}

}  // namespace

std::shared_ptr<ordering::ScratchFile> SpillFiles::current() {
  std::shared_ptr<ordering::ScratchFile> file = current_.lock();
  if (!file || file->size() >= kFileBytes) current_ = file = std::make_shared<ordering::ScratchFile>(folder_);
  return file;
}

SpilledRecords::SpilledRecords(SpillFiles& files)
    : file_(files.current()), start_(file_->size()), next_(start_), end_(start_), loaded_from_(start_) {}

SpilledRecords::~SpilledRecords() { file_->discard(start_, end_); }

void SpilledRecords::add(const topology::InputRecord& record) {
  const std::size_t at = bytes_.size();
  bytes_.append(sizeof(Prefix), '\0');
  append_field(bytes_, record.key);
  append_field(bytes_, record.value);
  if (record.headers != nullptr) {
    for (const HeaderView& header : record.headers->headers()) {
      append_field(bytes_, header.name);
      append_field(bytes_, header.value);
    }
  }
  const Prefix prefix{bytes_.size() - at, record.offset, record.timestamp};
  std::memcpy(&bytes_[at], &prefix, sizeof(prefix));
  if (bytes_.size() < kWriteBytes) return;
  file_->append(bytes_);
  bytes_.clear();
}

void SpilledRecords::seal() {
  file_->append(bytes_);
  std::string().swap(bytes_);
  end_ = file_->size();
}

topology::InputRecord SpilledRecords::front() {
  Prefix prefix;
  std::memcpy(&prefix, load(sizeof(prefix)).data(), sizeof(prefix));
  front_bytes_ = prefix.bytes;
  packed_headers_ = load(prefix.bytes).substr(sizeof(prefix));
  const NullableBytes key = take_field(packed_headers_);
  const NullableBytes value = take_field(packed_headers_);
  return {key, value, prefix.timestamp, prefix.offset, this};
}

void SpilledRecords::pop() { next_ += static_cast<std::int64_t>(front_bytes_); }

bool SpilledRecords::unload() {
  if (bytes_.capacity() <= 2 * kReadBytes) return false;
  std::string().swap(bytes_);
  return true;
}

std::span<const HeaderView> SpilledRecords::headers() {
  headers_.clear();
  for (std::string_view rest = packed_headers_; !rest.empty();)
    headers_.push_back({take_field(rest).value_or(""), take_field(rest)});
  return headers_;
}

// That many bytes from `next_`.
std::string_view SpilledRecords::load(std::size_t size) {
  if (static_cast<std::size_t>(next_ - loaded_from_) + size > bytes_.size()) {
    bytes_.clear();
    loaded_from_ = next_;
    file_->read(next_, std::min(std::max(size, kReadBytes), static_cast<std::size_t>(end_ - next_)), bytes_);
  }
  return std::string_view(bytes_).substr(static_cast<std::size_t>(next_ - loaded_from_), size);
}

}  // namespace millrace::runtime
