#pragma once

#include <cstdint>
#include <string>

#include "worker/cli/commands/commands.h"

// `millrace skip`. Like the other commands, it throws when it fails.
namespace millrace::cli {

// As typed, since a parser of flags would take 010 for eight.
struct RecordFlags {
  std::string topic;
  std::string partition;
  std::string offset;
};

struct NamedRecord {
  std::string topic;
  int partition = 0;
  std::int64_t offset = 0;
};

// Throws UsageError.
NamedRecord named_record(const RecordFlags& flags);

struct SkipFlags {
  RecordFlags record;
  std::string manifest;
  ConnectionFlags connection;
};

void skip(const SkipFlags& flags, const Program& program);

}  // namespace millrace::cli
