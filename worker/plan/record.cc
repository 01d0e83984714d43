#include "worker/plan/record.h"

#include <string_view>

#include "worker/serde/format.h"

namespace millrace::topology {

void OwnedHeaders::assign(std::span<const HeaderView> headers) {
  std::size_t size = 0;
  for (const HeaderView& header : headers) size += header.name.size() + header.value.value_or("").size();
  views_.clear();
  text_.clear();
  text_.reserve(size + 1);  // Even an empty value must point somewhere, or librdkafka takes it for null.
  const auto keep = [this](std::string_view text) {
    const char* const start = text_.data() + text_.size();
    text_.insert(text_.end(), text.begin(), text.end());
    return std::string_view(start, text.size());
  };
  for (const HeaderView& header : headers) {
    views_.push_back({keep(header.name), header.value ? NullableBytes(keep(*header.value)) : std::nullopt});
  }
}

NullableBytes plain_text(const Value& value, std::string& scratch) {
  if (value.is(expr::Kind::kString) || value.is(expr::Kind::kBytes)) return value.text();
  return serde::encode(*serde::string_format(), value, scratch);
}

}  // namespace millrace::topology
