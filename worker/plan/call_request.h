#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "worker/plan/call.h"

// How users' text goes into a request, so that it stays text: no record can choose the server, climb out of the path,
// or add a header. A URL here has {} for each part that a record fills in.
namespace millrace::topology {

inline constexpr std::size_t kMaxCallUrlBytes = 8192;
inline constexpr std::size_t kMaxCallHeaders = 32;
inline constexpr std::size_t kMaxCallHeaderBytes = 8192;

struct RequestFault {
  std::string problem;
  std::string remedy;
};

// Where the scheme, host and port end; the size of `url` if nothing follows them.
std::size_t path_start(std::string_view url);

// Neither quotes its argument, which may hold a password.
std::optional<RequestFault> url_fault(std::string_view url);
std::optional<RequestFault> header_name_fault(std::string_view name);

// With each part escaped. `url` must have no fault. Throws expr::ValueError, which quotes no part.
std::string fill_url(std::string_view url, std::span<const std::string> parts);

// Throws expr::ValueError, which does not quote the value.
void add_header(CallRequest& request, std::string_view name, std::string value);
bool has_header(const CallRequest& request, std::string_view name);

// Its type is JSON, unless the request has a Content-Type already.
void set_body(CallRequest& request, std::string body);

}  // namespace millrace::topology
