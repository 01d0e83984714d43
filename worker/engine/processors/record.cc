#include "worker/engine/processors/record.h"

#include "worker/engine/processors/processor.h"

namespace millrace::processors {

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

std::string_view name_of(Drop reason) {
  switch (reason) {
    case Drop::kLate:
      return "late";
    case Drop::kNullKey:
      return "null_key";
    case Drop::kNullValue:
      return "null_value";
    case Drop::kDuplicate:
      return "duplicate";
  }
  return "";
}

}  // namespace millrace::processors
