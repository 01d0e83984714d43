#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "common/base/clock.h"

// The lines of `kcat -C -J`. They are JSON but for one thing: a string has a record's bytes as they are, UTF-8 or not.
namespace millrace::cli {

struct KcatRecord {
  struct Part {
    std::optional<std::string> bytes;
    bool is_json = false;  // kcat has decoded it, as it does with -s avro.
  };

  std::string topic;
  std::int64_t partition = 0;
  std::optional<Millis> timestamp;
  Part key;
  Part value;
  std::vector<std::pair<std::string, std::optional<std::string>>> headers;
};

// Whether it has the fields that kcat always writes.
bool is_kcat_line(std::string_view line);

// Throws std::runtime_error, with the remedy.
KcatRecord parse_kcat_line(std::string_view line);

}  // namespace millrace::cli
