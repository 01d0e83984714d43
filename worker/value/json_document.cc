#include "worker/value/json_document.h"

#include <algorithm>
#include <array>
#include <limits>
#include <optional>
#include <utility>

#include "worker/value/json_layout.h"
#include "worker/value/number.h"
#include "worker/value/parts.h"
#include "worker/value/text.h"

namespace millrace::expr {
namespace detail {
namespace {

// An object with more fields is searched through a hash table, and its document is not recycled.
constexpr std::size_t kMostMembersSearched = 128;

// Plain data, so that it stays usable while a thread's other objects are destroyed.
struct Spares {
  std::array<JsonDocument*, 64> documents;
  std::size_t count;
  JsonLayouts* layouts;  // Null unless the thread has a SparesOwner.
};
thread_local constinit Spares spares{};

struct SparesOwner {
  SparesOwner() { spares.layouts = new JsonLayouts(); }
  SparesOwner(const SparesOwner&) = delete;
  SparesOwner& operator=(const SparesOwner&) = delete;
  ~SparesOwner() {
    delete std::exchange(spares.layouts, nullptr);
    while (spares.count > 0) delete spares.documents[--spares.count];
  }
};

[[gnu::noinline]] JsonDocument* new_document() {
  thread_local const SparesOwner owner;
  return new JsonDocument();
}

[[gnu::noinline]] std::string_view without_prefix(std::string_view bytes) {
  constexpr std::size_t kRegistryHeaderBytes = 5;
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (bytes.size() > kRegistryHeaderBytes && bytes[0] == '\0') bytes.remove_prefix(kRegistryHeaderBytes);
  if (bytes.starts_with(kByteOrderMark)) bytes.remove_prefix(kByteOrderMark.size());
  return trim_json_space(bytes);
}

bool is_integer(std::string_view number) {
  return std::all_of(number.begin() + 1, number.end(), [](char c) { return is_digit(c); });
}

// `number` has passed the scanner. Nothing unless it is whole, and too short to overflow.
std::optional<std::int64_t> short_integer(std::string_view number) {
  if (number.size() > std::numeric_limits<std::int64_t>::digits10) return std::nullopt;
  const bool negative = number[0] == '-';
  std::int64_t size = 0;
  for (const char c : number.substr(negative ? 1 : 0)) {
    if (!is_digit(c)) return std::nullopt;
    size = (size * 10) + (c - '0');
  }
  return negative ? -size : size;
}

// The last `count` of the eight bytes before `end`, with zeros in the place of the others.
std::uint64_t digits_before(const char* end, std::size_t count) {
  return digits_in(load_word(end - 8)) & (~std::uint64_t{0} << (8 * (8 - count)));
}

}  // namespace

[[gnu::always_inline]] inline Value JsonDocument::make(Value&& bytes) {
  JsonDocument* document = spares.count > 0 ? spares.documents[--spares.count] : new_document();
  document->references = 1;
  document->borrows = bytes.borrows();
  new (&document->arrived_) Value(std::move(bytes));  // It was null.
  const std::string_view arrived = document->arrived();
  // Once read, the list of members takes about as much as the text.
  document->bytes = static_cast<std::uint32_t>(sizeof(JsonDocument) + 2 * arrived.size());
  document->text_ = arrived.starts_with('{') && arrived.ends_with('}') ? arrived : without_prefix(arrived);
  document->valid_ = false;
  document->scanned_ = false;
  return Value::adopt(Kind::kJson, document, 0);
}

void JsonDocument::release(JsonDocument* document) noexcept {
  document->arrived_ = Value();
  document->resolved_ = Value();
  document->nested_.clear();
  if (spares.layouts != nullptr && spares.count < spares.documents.size() &&
      document->members_.capacity() <= kMostMembersSearched) {
    spares.documents[spares.count++] = document;
  } else {
    delete document;
  }
}

Value JsonDocument::owning_copy() const {
  Value copy = make(arrived_.owned());
  of(copy).valid_ = valid_;
  return copy;
}

void JsonDocument::scan() {
  const JsonLayouts::Scanned found = spares.layouts != nullptr ? spares.layouts->scan(text_, members_)
                                                               : JsonLayouts::Scanned{scan_json(text_, members_)};
  has_escapes_ = found.has_escapes;
  has_layout_ = found.has_layout;
  valid_ = true;
  scanned_ = true;
  const auto has_escape = [this](const JsonMember& member) {
    return spelling_of(member).find('\\') != std::string_view::npos;
  };
  has_escaped_names_ = has_escapes_ && !has_layout_ && std::ranges::any_of(members_, has_escape);
}

Value JsonDocument::string_of(std::string_view escaped) const {
  if ((!scanned_ || has_escapes_) && escaped.find('\\') != std::string_view::npos) {
    return Value::string(unescape_json(escaped));
  }
  return borrows ? Value::borrowed_string(escaped) : Value::string(escaped);
}

Value JsonDocument::name_of(const JsonMember& member) const { return string_of(spelling_of(member)); }

Value JsonDocument::part(std::string_view token) const {
  Value json = borrows ? Value::borrowed_json(token) : Value::json(token);
  of(json).valid_ = true;
  return json;
}

Value JsonDocument::read(std::string_view token) const {
  switch (token[0]) {
    case '"':
      return string_of(token.substr(1, token.size() - 2));
    case 'n':
      return {};
    case 't':
      return Value::boolean(true);
    case 'f':
      return Value::boolean(false);
    case '{':
    case '[':
      return part(token);
    default:
      break;
  }
  if (const auto number = short_integer(token)) return Value::integer(*number);
  if (!is_integer(token)) return written_real(token);
  if (const auto number = parse_number<std::int64_t>(token)) return Value::integer(*number);
  const auto number = parse_number<std::uint64_t>(token);
  return number ? Value::unsigned_integer(*number) : part(token);
}

Value JsonDocument::value_of(const JsonMember& member) {
  const std::size_t size = member.value_size;
  const std::size_t end = std::size_t{member.value_offset} + size;
  const char* const text = text_.data();
  if (text[member.value_offset] == '"') {
    if (borrows && !has_escapes_) return Value::borrowed_string({text + member.value_offset + 1, size - 2});
  } else if (size <= 8 && end >= 8) {
    const std::uint64_t digits = digits_before(text + end, size);
    if (non_digits(digits) == 0) return Value::integer(static_cast<std::int64_t>(number_of_digits(digits)));
  } else if (size <= 16 && end >= 16) {
    const std::uint64_t high = digits_before(text + end - 8, size - 8);
    const std::uint64_t low = digits_before(text + end, 8);
    if ((non_digits(high) | non_digits(low)) == 0) {
      return Value::integer(static_cast<std::int64_t>((number_of_digits(high) * kEightDigits) + number_of_digits(low)));
    }
  }
  return other_value_of(member);
}

[[gnu::noinline]] Value JsonDocument::other_value_of(const JsonMember& member) {
  const auto index = static_cast<std::size_t>(&member - members_.data());
  const std::string_view token = text_of(member);
  if (token[0] != '{' && token[0] != '[') return read(token);
  nested_.resize(members_.size());
  if (nested_[index].is_null()) nested_[index] = part(token);
  return nested_[index];
}

bool JsonDocument::find(std::string_view name, Value& found) {
  if (!scanned_) scan();
  if (has_escaped_names_ || members_.size() > kMostMembersSearched) [[unlikely]] {
    return find_field(resolved(), name, found) == Lookup::kFound;
  }
  const JsonMember* member = last_named(name);
  if (member != nullptr) found = value_of(*member);
  return member != nullptr;
}

// Of two fields with one name the later counts.
const JsonMember* JsonDocument::last_named(std::string_view name) const {
  for (auto member = members_.rbegin(); member != members_.rend(); ++member) {
    if (same_bytes(spelling_of(*member), name)) return &*member;
  }
  return nullptr;
}

const JsonMember* JsonDocument::search(const FieldName& name) const {
  if (!is_object() || has_escaped_names_ || members_.size() > kMostMembersSearched) return nullptr;
  const JsonMember* member = last_named(name.text());
  if (member != nullptr) name.likely_place() = static_cast<std::uint8_t>(member - members_.data());
  return member;
}

std::vector<MapEntry> JsonDocument::exact_entries(std::size_t spare) {
  if (!scanned_) scan();
  std::vector<MapEntry> entries;
  entries.reserve(members_.size() + spare);
  for (std::size_t i = 0; i < members_.size(); ++i) {
    const std::string_view token = text_of(members_[i]);
    const bool is_number = token[0] == '-' || is_digit(token[0]);
    const bool has_other_spellings =
        is_number ? !is_integer(token) || token == "-0"
                  : token[0] == '"' && has_escapes_ && token.find('\\') != std::string_view::npos;
    entries.push_back({name_of(members_[i]), has_other_spellings ? part(token) : value_of(members_[i])});
  }
  return entries;
}

Value JsonDocument::scalar() {
  validate();
  return read(text_);
}

Value JsonDocument::resolved() {
  if (!is_container()) {
    Value plain = scalar();
    return plain.is(Kind::kJson) ? written_real(text_) : plain;
  }
  if (!resolved_.is_null()) return resolved_;
  if (!scanned_) scan();
  if (is_object()) {
    MapBuilder map(members_.size());
    for (const JsonMember& member : members_) map.add([&] { return MapEntry{name_of(member), value_of(member)}; });
    resolved_ = std::move(map).finish();
  } else {
    ListBuilder list(members_.size());
    for (const JsonMember& member : members_) list.add([&] { return value_of(member); });
    resolved_ = std::move(list).finish();
  }
  return resolved_;
}

}  // namespace detail

Value Value::json(std::string_view text) { return detail::JsonDocument::make(bytes(text)); }
Value Value::borrowed_json(std::string_view text) { return detail::JsonDocument::make(borrowed_bytes(text)); }

Lookup find_field(const Value& object, std::string_view name, Value& found) {
  if (object.is(Kind::kJson)) {
    detail::JsonDocument& document = detail::JsonDocument::of(object);
    if (document.is_object()) return document.find(name, found) ? Lookup::kFound : Lookup::kAbsent;
    document.validate();
  }
  if (!object.is(Kind::kMap)) return Lookup::kNoFields;
  const Value* value = object.find(Value::borrowed_string(name));
  if (value == nullptr) return Lookup::kAbsent;
  found = unwrapped(*value);
  return Lookup::kFound;
}

}  // namespace millrace::expr
