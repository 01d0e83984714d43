#pragma once

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

#include "worker/state/buffer/store_reader.h"

// What workers send each other to answer a query, and the tokens that continue a range. Each starts with a version.
namespace millrace::server {

// The asker's mistake; asking again will not help.
class BadQuery : public std::invalid_argument {
  using std::invalid_argument::invalid_argument;
};

struct PartitionRequest {
  std::string application_id;  // Another app's worker may have taken over the address.
  std::string store;
  int partition = 0;
  bool allow_stale = false;
  state::RowRange range;
};

struct PartitionAnswer {
  state::RowPage page;
  std::optional<std::int64_t> lag;  // Set if a standby answered.
};

// The last row of a page. Several partitions may hold the same id, when keys were not partitioned by their hash.
struct PageToken {
  state::RowId id;
  int partition = 0;
  auto operator<=>(const PageToken&) const = default;
};

// The decoders throw BadQuery.
std::string encode(const PartitionRequest& request);
PartitionRequest decode_request(std::string_view bytes);
std::string encode(const PartitionAnswer& answer);
PartitionAnswer decode_answer(std::string_view bytes);
// Safe in a URL as it is.
std::string encode(const PageToken& page_token);
PageToken decode_page_token(std::string_view token);

}  // namespace millrace::server
