#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <string_view>

#include "worker/engine/taps.h"
#include "worker/server/app_status.h"

// Between the JSON of /v1/tap and a worker's Taps. Nothing here does I/O.
namespace millrace::server {

// Of a key, a value or the headers, as JSON. A longer one is shown by its start.
inline constexpr std::size_t kMaxTappedPartBytes = std::size_t{32} << 10U;

struct TapRequest {
  std::string id;  // The client's choice. Later requests with it go on with the first one's step and filter.
  std::string step;
  std::string filter;
  std::size_t limit = 0;
};

// These two throw std::invalid_argument.
TapRequest parse_tap_request(std::string_view body);
// Makes a line of JSON of each record that `filter` holds for, or of every record if that is empty.
topology::Taps::Render tap_renderer(const std::string& filter);

std::string catch_json(const topology::Taps::Catch& caught);

// The workers' answers as one, with at most `limit` records taken from each in turn. `answers` is by worker name.
std::string merged_catch_json(const std::string& step, const std::map<std::string, StatusAnswer>& answers,
                              std::size_t limit);

}  // namespace millrace::server
