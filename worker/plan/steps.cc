#include "worker/plan/steps.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>
#include "worker/plan/change_header.h"

namespace millrace::topology::steps {
namespace {

using expr::Kind;
using expr::ValueError;

void append(CelList& all, const CelList& more) { all.insert(all.end(), more.begin(), more.end()); }

// `change` is no header to users, so it outlasts those of `input`.
OwnedHeaders headers_from(const Value& result, const Record& input) {
  OwnedHeaders headers;
  const Value given = result.resolved();
  const Value map = given.is_null() ? Value::map({}) : given;
  if (!map.is(Kind::kMap)) throw ValueError(fmt::format("headers must be a map, not {}", map.type_name()));
  std::vector<std::string> scratch(map.entries().size());
  std::vector<HeaderView> views;
  for (const auto& [name, value] : map.entries()) {
    if (!name.is(Kind::kString))
      throw ValueError(fmt::format("a header's name must be a string, not {}", name.type_name()));
    views.push_back({name.text(), plain_text(value, scratch[views.size()])});
  }
  for (const HeaderView& header : input.header_list()) {
    if (header.name == kChangeHeader) views.push_back(header);
  }
  headers.assign(views);
  return headers;
}

}  // namespace

void Map::map_the_rest(const Record& record, Record& mapped, OwnedHeaders& replaced) const {
  const auto compute = [&](const auto& function, auto& part) {
    auto result = unless_deleted(record, function);
    if (result) {
      part = std::move(*result);
    } else {
      mapped.only_deletes = true;
    }
    return result.has_value();
  };
  if (value) compute(value, mapped.value);
  if (timestamp) compute(timestamp, mapped.timestamp);
  const auto new_headers = [this](const Record& input) { return headers_from(headers(input), input); };
  if (headers && compute(new_headers, replaced)) mapped.headers = &replaced;
}

CelList EditHeaders::cel() const {
  CelList all;
  for (const Setting& setting : set) append(all, setting.value.cel());
  return all;
}

Record EditHeaders::edited(const Record& record, OwnedHeaders& headers) const {
  const std::span<const HeaderView> before = record.header_list();
  std::vector<HeaderView> views(before.begin(), before.end());
  std::erase_if(views, [this](const HeaderView& header) { return std::ranges::count(remove, header.name) > 0; });
  Record result = record;
  std::vector<Value> values(set.size());
  std::vector<std::string> scratch(set.size());
  for (std::size_t index = 0; index < set.size(); ++index) {
    const Setting& setting = set[index];
    const std::optional<NullableBytes> text = unless_deleted(record, [&](const Record& input) {
      values[index] = setting.value(input).resolved();
      return plain_text(values[index], scratch[index]);
    });
    if (!text) {
      result.only_deletes = true;
      continue;
    }
    const auto has_name = [&](const HeaderView& header) { return header.name == setting.name; };
    const auto place = std::ranges::find_if(views, has_name) - views.begin();
    std::erase_if(views, has_name);
    views.insert(views.begin() + place, {setting.name, *text});
  }
  headers.assign(views);
  result.headers = views.empty() ? nullptr : &headers;
  return result;
}

CelList Branch::cel() const {
  CelList all;
  for (const Predicate& condition : conditions) append(all, condition.cel());
  return all;
}

CelList Aggregate::cel() const {
  if (const auto* reduce = std::get_if<Reduce>(&function)) return cel_of(reduce->add, reduce->subtract);
  CelList all;
  if (const auto* fold = std::get_if<Fold>(&function)) all = cel_of(fold->init, fold->add, fold->subtract, fold->merge);
  for (const Folder& add : cogrouped) {
    for (const Cel& part : add.cel()) all.push_back({"add." + part.name, part.expression});
  }
  if (const auto* fields = std::get_if<Fields>(&function)) {
    for (const Field& field : *fields) {
      for (const Cel& part : cel_of(field.by, field.value, field.where))
        all.push_back({field.name + "." + part.name, part.expression});
    }
  }
  return all;
}

}  // namespace millrace::topology::steps
