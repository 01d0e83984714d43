#pragma once

#include <functional>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "common/api/kube_object.h"

// What the table in status.cc is made of: from one line for each field come its reader, its writer and its schema.
namespace millrace::api::codec {

using kube::Json;

// How values of one type are stored.
template <typename Value>
struct Codec {
  std::function<std::optional<Value>(const Json&)> read;  // Empty when the JSON is not such a value.
  std::function<Json(const Value&)> write;
  Json schema;
};

// One member of a struct. Each function takes the JSON of the whole struct.
template <typename Struct>
struct Field {
  std::function<void(const Json&, Struct&)> read;
  std::function<void(const Struct&, Json&)> write;
  Json properties;
};

// A field that is always written.
template <typename Struct, typename Value>
Field<Struct> always(const char* name, Value Struct::* member, const Codec<Value>& codec, const char* help = nullptr) {
  Field<Struct> field;
  field.read = [=, read = codec.read](const Json& json, Struct& into) {
    if (std::optional<Value> value = read(kube::at(json, name))) into.*member = *std::move(value);
  };
  field.write = [=, write = codec.write](const Struct& from, Json& json) { json[name] = write(from.*member); };
  field.properties[name] = codec.schema;
  if (help != nullptr) field.properties[name]["description"] = help;
  return field;
}

// A field that is left out while it is empty or zero.
template <typename Struct, typename Value>
Field<Struct> if_set(const char* name, Value Struct::* member, const Codec<Value>& codec, const char* help = nullptr) {
  Field<Struct> field = always(name, member, codec, help);
  field.write = [member, write = field.write](const Struct& from, Json& json) {
    if (from.*member != Value()) write(from, json);
  };
  return field;
}

template <typename Struct, typename Value>
Field<Struct> if_set(const char* name, std::optional<Value> Struct::* member, const Codec<Value>& codec,
                     const char* help = nullptr) {
  const Codec<std::optional<Value>> optional{
      [read = codec.read](const Json& json) { return std::make_optional(read(json)); },
      [write = codec.write](const std::optional<Value>& value) { return write(*value); }, codec.schema};
  return if_set<Struct, std::optional<Value>>(name, member, optional, help);
}

// A struct whose fields are stored beside those of the struct that holds it.
template <typename Struct, typename Value>
Field<Struct> inlined(Value Struct::* member, const Codec<Value>& codec) {
  return {[=](const Json& json, Struct& into) { into.*member = codec.read(json).value_or(Value()); },
          [=](const Struct& from, Json& json) { json.update(codec.write(from.*member)); },
          codec.schema.at("properties")};
}

template <typename Struct>
Codec<Struct> object(const std::vector<Field<Struct>>& fields) {
  Codec<Struct> codec;
  codec.read = [fields](const Json& json) -> std::optional<Struct> {
    if (!json.is_object()) return std::nullopt;
    Struct value;
    for (const Field<Struct>& field : fields) field.read(json, value);
    return value;
  };
  codec.write = [fields](const Struct& value) {
    Json json = Json::object();
    for (const Field<Struct>& field : fields) field.write(value, json);
    return json;
  };
  codec.schema["type"] = "object";
  for (const Field<Struct>& field : fields) codec.schema["properties"].update(field.properties);
  return codec;
}

// Elements that cannot be read are skipped.
template <typename List>
Codec<List> list(const Codec<typename List::value_type>& element) {
  Codec<List> codec;
  codec.read = [read = element.read](const Json& json) {
    List values;
    for (const Json& each : json) {
      if (auto value = read(each)) values.insert(values.end(), *std::move(value));
    }
    return values;
  };
  codec.write = [write = element.write](const List& values) {
    Json json = Json::array();
    for (const auto& value : values) json.push_back(write(value));
    return json;
  };
  codec.schema = {{"type", "array"}, {"items", element.schema}};
  return codec;
}

// Adds keywords to the schema.
template <typename Value>
Codec<Value> with(Codec<Value> codec, const Json& keywords) {
  codec.schema.update(keywords);
  return codec;
}

// Leaves the fields out of the schema, so that the API server keeps them even if its CRD is older than the operator.
template <typename Value>
Codec<Value> unchecked(Codec<Value> codec) {
  codec.schema = {{"type", "object"}, {"x-kubernetes-preserve-unknown-fields", true}};
  return codec;
}

}  // namespace millrace::api::codec
