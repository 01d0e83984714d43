#include "worker/server/query_wire.h"

#include <charconv>

namespace millrace::server {
namespace {

constexpr std::int64_t kVersion = 1;
constexpr const char* kBadMessage = "workers could not understand each other; run the same version on all of them";
constexpr const char* kBadToken = "'after' is not a token that a query gave; pass the last page's 'next' unchanged";

// Writer and Reader have the same calls, so that one function per message gives both directions.
class Writer {
 public:
  Writer() { bytes_.push_back(kVersion); }
  std::string take() { return std::move(bytes_); }

  template <std::integral Int>
  void field(const Int& number) {
    append_big_endian(bytes_, static_cast<std::int64_t>(number));
  }
  void field(const std::string& text) {
    field(text.size());
    bytes_ += text;
  }
  template <typename T>
  bool present(const std::optional<T>& value) {
    field(value.has_value());
    return value.has_value();
  }
  template <typename T>
  void count(const std::vector<T>& items) {
    field(items.size());
  }

 private:
  std::string bytes_;
};

class Reader {
 public:
  Reader(std::string_view bytes, const char* complaint) : rest_(bytes), complaint_(complaint) {
    require(take(1).front() == kVersion);
  }
  void finish() const { require(rest_.empty()); }

  template <std::integral Int>
  void field(Int& number) {
    number = static_cast<Int>(read_big_endian<std::int64_t>(take(sizeof(std::int64_t))));
  }
  void field(std::string& text) { text = take(size()); }
  template <typename T>
  bool present(std::optional<T>& value) {
    if (size() != 0) value.emplace();
    return value.has_value();
  }
  template <typename T>
  void count(std::vector<T>& items) {
    const std::size_t wanted = size();
    require(wanted <= rest_.size() / (4 * sizeof(std::int64_t)));
    items.resize(wanted);
  }

 private:
  void require(bool condition) const {
    if (!condition) throw BadQuery(complaint_);
  }
  std::size_t size() {
    std::size_t number = 0;
    field(number);
    return number;
  }
  std::string_view take(std::size_t count) {
    require(count <= rest_.size());
    const auto taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  std::string_view rest_;
  const char* complaint_;
};

void id_fields(auto& wire, auto& id) {
  wire.field(id.key);
  wire.field(id.time);
  wire.field(id.tail);
}

void optional_field(auto& wire, auto& value) {
  if (wire.present(value)) wire.field(*value);
}

void request_fields(auto& wire, auto& request) {
  wire.field(request.application_id);
  wire.field(request.store);
  wire.field(request.partition);
  wire.field(request.allow_stale);
  auto& range = request.range;
  optional_field(wire, range.from_key);
  optional_field(wire, range.to_key);
  wire.field(range.from_time);
  wire.field(range.to_time);
  if (wire.present(range.after)) id_fields(wire, *range.after);
  wire.field(range.max_rows);
}

void answer_fields(auto& wire, auto& answer) {
  optional_field(wire, answer.lag);
  wire.field(answer.page.more);
  wire.count(answer.page.rows);
  for (auto& row : answer.page.rows) {
    id_fields(wire, row.id);
    wire.field(row.value);
    wire.field(row.timestamp);
  }
}

void page_token_fields(auto& wire, auto& page_token) {
  id_fields(wire, page_token.id);
  wire.field(page_token.partition);
}

}  // namespace

std::string encode(const PartitionRequest& request) {
  Writer writer;
  request_fields(writer, request);
  return writer.take();
}

PartitionRequest decode_request(std::string_view bytes) {
  PartitionRequest request;
  Reader reader(bytes, kBadMessage);
  request_fields(reader, request);
  reader.finish();
  return request;
}

std::string encode(const PartitionAnswer& answer) {
  Writer writer;
  answer_fields(writer, answer);
  return writer.take();
}

PartitionAnswer decode_answer(std::string_view bytes) {
  PartitionAnswer answer;
  Reader reader(bytes, kBadMessage);
  answer_fields(reader, answer);
  reader.finish();
  return answer;
}

std::string encode(const PageToken& page_token) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  Writer writer;
  page_token_fields(writer, page_token);
  std::string token;
  for (const char byte : writer.take()) {
    token.push_back(kDigits[static_cast<std::uint8_t>(byte) / kDigits.size()]);
    token.push_back(kDigits[static_cast<std::uint8_t>(byte) % kDigits.size()]);
  }
  return token;
}

PageToken decode_page_token(std::string_view token) {
  if (token.size() % 2 != 0) throw BadQuery(kBadToken);
  std::string bytes;
  for (std::size_t i = 0; i < token.size(); i += 2) {
    std::uint8_t byte = 0;
    const char* const digits = &token[i];
    if (std::from_chars(digits, digits + 2, byte, 16).ptr != digits + 2) throw BadQuery(kBadToken);
    bytes.push_back(static_cast<char>(byte));
  }
  PageToken page_token;
  Reader reader(bytes, kBadToken);
  page_token_fields(reader, page_token);
  reader.finish();
  return page_token;
}

}  // namespace millrace::server
