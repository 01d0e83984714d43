// Reading variables, fields and elements, and building lists and maps.
#include <absl/container/inlined_vector.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "worker/expr/eval/field_reader.h"
#include "worker/expr/eval/field_watcher.h"
#include "worker/expr/eval/operation.h"
#include "worker/value/json.h"
#include "worker/value/json_document.h"
#include "worker/value/parts.h"

namespace millrace::expr {
namespace {

class Constant final : public Operation {
 public:
  explicit Constant(Value value) : value_(std::move(value)) {}
  Value evaluate(Frame& /*frame*/) const override { return value_; }
  [[nodiscard]] const Value* constant() const override { return &value_; }

 private:
  Value value_;
};

class Argument final : public Operation {
 public:
  explicit Argument(std::size_t slot) : slot_(slot) {}
  Value evaluate(Frame& frame) const override { return unwrapped(*frame.arguments[slot_]); }

 private:
  std::size_t slot_;
};

class Local final : public Operation {
 public:
  explicit Local(std::size_t slot) : slot_(slot) {}
  Value evaluate(Frame& frame) const override { return unwrapped(*frame.locals[slot_]); }

 private:
  std::size_t slot_;
};

Value no_parts(const Value& object, const Value& key, const Access& access) {
  return Value::error(fmt::format("cannot read {} of {}{}", describe(key),
                                  access.path.empty() ? "" : access.path + ", which is ", describe(object)));
}

Lookup find_element(const Value& list, const Value& index, Value& found) {
  const double position = index.to_double();
  if (position < 0 || position >= static_cast<double>(list.items().size())) return Lookup::kAbsent;
  found = unwrapped(list.items()[static_cast<std::size_t>(position)]);
  return Lookup::kFound;
}

Lookup find_part(const Value& object, const Value& key, const Access& access, Value& found) {
  if (key.is(Kind::kString)) {
    const Lookup lookup = find_field(object, key.text(), found);
    if (lookup == Lookup::kFound) access.found.set();
    if (field_notes != nullptr && access.in_record && !access.path.empty() && lookup != Lookup::kNoFields) {
      field_notes->note(access.path + "." + std::string(key.text()), key.text(), object, access.found);
    }
    return lookup;
  }
  const Value container = object.resolved();
  if (container.is(Kind::kList) && key.is_number() && std::trunc(key.to_double()) == key.to_double()) {
    return find_element(container, key, found);
  }
  if (!container.is(Kind::kMap) || !(key.is_number() || key.is(Kind::kBool))) return Lookup::kNoFields;
  const Value* value = container.find(key);
  if (value == nullptr) return Lookup::kAbsent;
  found = unwrapped(*value);
  return Lookup::kFound;
}

Value absent(const Value& object, const Value& key, const Access& access, bool optional) {
  if (access.only_test) return Value::boolean(false);
  if (optional) return Value::empty_optional();
  if (!key.is(Kind::kString) && object.resolved().is(Kind::kList)) {
    return Value::error(
        fmt::format("index {} is outside a list of {}", describe(key), object.resolved().items().size()));
  }
  return access.in_record ? Value() : Value::error("no such key: " + describe(key));
}

// Once one link of a chain is optional, so are the rest.
Value read_part(const Value& object, const Value& key, const Access& access, bool optional) {
  if (object.is(Kind::kOptional)) {
    if (object.items().empty()) return absent({}, key, access, true);
    return read_part(object.items()[0], key, access, true);
  }
  Value found;
  const Lookup lookup = find_part(object, key, access, found);
  if (lookup == Lookup::kFound) {
    if (access.only_test) return Value::boolean(true);
    return optional ? Value::optional(std::move(found)) : found;
  }
  if (failed(object)) return object;
  const bool forgiven = access.in_record && (access.through_null || optional) && unwrapped(object).is_null();
  return lookup == Lookup::kAbsent || forgiven ? absent(object, key, access, optional) : no_parts(object, key, access);
}

class Select final : public Operation {
 public:
  Select(OperationPtr operand, FieldReader field) : operand_(std::move(operand)), field_(std::move(field)) {}
  Value evaluate(Frame& frame) const override { return field_.read(operand_->evaluate(frame)); }

 private:
  OperationPtr operand_;
  FieldReader field_;
};

class Index final : public Operation {
 public:
  Index(OperationPtr operand, OperationPtr index, Access access)
      : operand_(std::move(operand)), index_(std::move(index)), access_(std::move(access)) {}
  Value evaluate(Frame& frame) const override {
    Value object = operand_->evaluate(frame);
    if (failed(object)) return object;
    Value index = index_->evaluate(frame);
    if (failed(index)) return index;
    frame.budget.spend_on(index);
    return read_part(object, index, access_, access_.optional);
  }

 private:
  OperationPtr operand_;
  OperationPtr index_;
  Access access_;
};

// Returns false for an optional element that is to be left out.
bool evaluate_element(const Element& element, Frame& frame, Value& result) {
  result = element.value->evaluate(frame);
  if (!element.optional || failed(result)) return true;
  if (!result.is(Kind::kOptional)) {
    result = type_error("?", {result});
  } else if (result.items().empty()) {
    return false;
  } else {
    result = result.items()[0];
  }
  return true;
}

class List final : public Operation {
 public:
  explicit List(std::vector<Element> elements)
      : elements_(std::move(elements)), has_optionals_(std::ranges::any_of(elements_, &Element::optional)) {}
  Value evaluate(Frame& frame) const override {
    if (has_optionals_) return with_optionals(frame);
    ListBuilder list(elements_.size());
    for (const Element& element : elements_) {
      const Value& item = list.add([&] { return element.value->evaluate(frame); });
      if (failed(item)) return item;
    }
    return std::move(list).finish();
  }

 private:
  Value with_optionals(Frame& frame) const {
    absl::InlinedVector<Value, 8> items;
    for (const Element& element : elements_) {
      Value item;
      if (!evaluate_element(element, frame, item)) continue;
      if (failed(item)) return item;
      items.push_back(std::move(item));
    }
    return Value::take_list({items.data(), items.size()});
  }

  std::vector<Element> elements_;
  bool has_optionals_;
};

class Map final : public Operation {
 public:
  explicit Map(std::vector<Element> elements) : elements_(std::move(elements)) {}
  Value evaluate(Frame& frame) const override {
    absl::InlinedVector<MapEntry, 8> entries;
    for (const Element& element : elements_) {
      MapEntry entry{.key = checked_key(element.key->evaluate(frame))};
      if (failed(entry.key)) return entry.key;
      frame.budget.spend_on(entry.key);
      if (!evaluate_element(element, frame, entry.value)) continue;
      if (failed(entry.value)) return entry.value;
      entries.push_back(std::move(entry));
    }
    return map_of_distinct_keys({entries.data(), entries.size()});
  }

 private:
  std::vector<Element> elements_;
};

// `{'name': ...}`, whose keys were checked when compiling.
class Object final : public Operation {
 public:
  Object(Value keys, std::vector<Element> elements) : keys_(std::move(keys)), elements_(std::move(elements)) {}
  Value evaluate(Frame& frame) const override {
    MapBuilder map(keys_);
    const MapEntry* named = keys_.entries().data();
    for (const Element& element : elements_) {
      const Value& key = (named++)->key;
      frame.budget.spend_on(key);
      const MapEntry& entry = map.add([&] { return MapEntry{key, element.value->evaluate(frame)}; });
      if (failed(entry.value)) return entry.value;
    }
    return std::move(map).finish();
  }

 private:
  Value keys_;
  std::vector<Element> elements_;
};

}  // namespace

Value FieldReader::read(const Value& object) const {
  if (plain_ && field_notes == nullptr) {
    if (object.is(Kind::kJson)) {
      detail::JsonDocument& document = detail::JsonDocument::of(object);
      if (const JsonMember* member = document.member_named(name_)) {
        access_.found.set();
        return document.value_of(*member);
      }
    } else if (const Value* found = object.is(Kind::kMap) ? name_.find_in(object) : nullptr) {
      access_.found.set();
      return unwrapped(*found);
    }
  }
  return read_any(object);
}

[[gnu::noinline]] Value FieldReader::read_any(const Value& object) const {
  return read_part(object, Value::borrowed_string(name_.text()), access_, access_.optional);
}

Value checked_key(Value key) {
  if (key.is(Kind::kString) || key.is(Kind::kInt) || key.is(Kind::kUint) || key.is(Kind::kBool) || failed(key)) {
    return key;
  }
  return Value::error(fmt::format("a map's key must be a string, int, uint or bool, not {}", describe(key)));
}

Value map_of_distinct_keys(std::span<MapEntry> entries) {
  Value map = Value::take_map(entries);
  return map.entries().size() == entries.size() ? map : Value::error("a map is given the same key twice");
}

OperationPtr make_constant(Value value) { return std::make_unique<Constant>(std::move(value)); }
OperationPtr make_argument(std::size_t slot) { return std::make_unique<Argument>(slot); }
OperationPtr make_local(std::size_t slot) { return std::make_unique<Local>(slot); }
OperationPtr make_list(std::vector<Element> elements) { return std::make_unique<List>(std::move(elements)); }
OperationPtr make_map(std::vector<Element> elements) { return std::make_unique<Map>(std::move(elements)); }

OperationPtr make_object(Value keys, std::vector<Element> elements) {
  return std::make_unique<Object>(std::move(keys), std::move(elements));
}

OperationPtr make_select(OperationPtr operand, std::string_view field, Access access) {
  return std::make_unique<Select>(std::move(operand), FieldReader(field, std::move(access)));
}

OperationPtr make_argument_select(std::size_t slot, std::string_view field, Access access) {
  return std::make_unique<ArgumentField>(slot, FieldReader(field, std::move(access)));
}

OperationPtr make_index(OperationPtr operand, OperationPtr index, Access access) {
  return std::make_unique<Index>(std::move(operand), std::move(index), std::move(access));
}

}  // namespace millrace::expr
