#pragma once

#include <string>

#include "worker/testkit/canned_calls.h"

namespace millrace::cli {

// The answers of a file of JSON Lines, as docs/call.md lays it out; none for an empty path. Throws UsageError for a bad
// file. The result throws std::runtime_error for a request that no line matches.
topology::AnswerCall read_canned_answers(const std::string& path);

}  // namespace millrace::cli
