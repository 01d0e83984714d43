#pragma once

#include <string>
#include <string_view>

// An app's status for people to read. Nothing here does I/O.
namespace millrace::cli {

// Whether `text` looks like the body of /v1/app.
bool is_app_status(std::string_view text);

// Tables of the workers, tasks and restores in `text`, which is that of /v1/app with or without a `streamApp`. Control
// characters in names and messages are written out, so they cannot act on a terminal.
std::string status_text(std::string_view text);

}  // namespace millrace::cli
