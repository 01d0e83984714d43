#include "worker/server/drops.h"

#include <cstdint>
#include <nlohmann/json.hpp>

namespace millrace::server {

using Json = nlohmann::ordered_json;

std::string drops_json(const runtime::DropCounts& drops) {
  Json list = Json::array();
  for (const auto& [cause, records] : drops) {
    list.push_back({{"flow", cause.flow}, {"step", cause.step}, {"reason", cause.reason}, {"records", records}});
  }
  return list.dump(-1, ' ', false, Json::error_handler_t::replace);
}

void add_drops(runtime::DropCounts& totals, std::string_view list) {
  for (const Json& drop : Json::parse(list)) {
    const auto name = [&](const char* field) { return drop.at(field).get<std::string>(); };
    totals[{name("flow"), name("step"), name("reason")}] += drop.at("records").get<std::uint64_t>();
  }
}

}  // namespace millrace::server
