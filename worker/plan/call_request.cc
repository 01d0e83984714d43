#include "worker/plan/call_request.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <utility>
#include <vector>

#include "common/http/client.h"

namespace millrace::topology {
namespace {

constexpr std::size_t kNone = std::string_view::npos;
constexpr std::string_view kPart = "{}";

bool same_name(std::string_view one, std::string_view other) {
  const auto lower = [](unsigned char letter) { return std::tolower(letter); };
  return std::ranges::equal(one, other, {}, lower, lower);
}

bool has_only(std::string_view text, std::string_view signs) {
  return std::ranges::all_of(
      text, [signs](char letter) { return (letter > 0 && std::isalnum(letter) != 0) || signs.find(letter) != kNone; });
}

bool is_server(std::string_view authority) {
  const std::size_t host_end = authority.starts_with('[') ? authority.find(']') + 1 : authority.find(':');
  const std::string_view host = authority.substr(0, host_end);
  if (host.empty() || !has_only(host, host.front() == '[' ? "[]:." : "-._")) return false;
  if (host.size() == authority.size()) return true;
  const std::string_view port = authority.substr(host.size() + 1);
  return authority[host.size()] == ':' && !port.empty() && port.size() <= 5 &&
         port.find_first_not_of("0123456789") == kNone && std::stoi(std::string(port)) <= 65'535;
}

// Servers resolve . and .. however they are escaped, and many drop what follows a semicolon first.
bool is_dot_segment(std::string_view segment) {
  segment = segment.substr(0, segment.find(';'));
  constexpr auto kSpellings = std::to_array<std::string_view>({".", "..", "%2e", "%2e%2e", ".%2e", "%2e."});
  return std::ranges::any_of(kSpellings, [segment](std::string_view dots) { return same_name(segment, dots); });
}

// Proxies such as nginx decode a slash before they resolve the dots. `segment` is escaped as `url_escape` does it.
bool hides_parent_segment(std::string_view segment) {
  for (std::size_t start = 0;;) {
    const std::size_t end = std::min(segment.find("%2F", start), segment.find("%5C", start));
    std::string_view piece = segment.substr(start, end - start);
    piece = piece.substr(0, piece.find("%3B"));
    if (piece != "." && is_dot_segment(piece)) return true;
    if (end == kNone) return false;
    start = end + 3;
  }
}

std::vector<std::string_view> segments_of(std::string_view url) {
  std::string_view path = url.substr(path_start(url));
  path = path.substr(0, path.find('?'));
  std::vector<std::string_view> segments;
  while (!path.empty()) {
    segments.push_back(path.substr(1, path.find('/', 1) - 1));
    path.remove_prefix(1 + segments.back().size());
  }
  return segments;
}

bool has_only_whole_escapes(std::string_view text) {
  const auto is_digit = [text](std::size_t at) { return at < text.size() && std::isxdigit(text[at]) != 0; };
  for (std::size_t at = text.find('%'); at != kNone; at = text.find('%', at + 1)) {
    if (!is_digit(at + 1) || !is_digit(at + 2)) return false;
  }
  return true;
}

}  // namespace

std::size_t path_start(std::string_view url) {
  const std::size_t scheme_end = url.find("://");
  return scheme_end == kNone ? url.size() : std::min(url.find_first_of("/?", scheme_end + 3), url.size());
}

std::optional<RequestFault> url_fault(std::string_view url) {
  if (!url.starts_with("http://") && !url.starts_with("https://")) {
    return {{"is no HTTP URL", "start it with https:// or http://"}};
  }
  if (url.size() > kMaxCallUrlBytes) return {{"is longer than 8 KiB", "send a body instead"}};
  const std::string_view authority = url.substr(0, path_start(url)).substr(url.find("://") + 3);
  if (authority.find('@') != kNone) return {{"has a user name or password", "put them in the Secret of secretName"}};
  if (authority.find('{') != kNone) {
    return {{"lets a record choose the server", "write the host and port out, or take them from a param"}};
  }
  if (!is_server(authority)) return {{"has no valid host and port", "write, for example, https://users.example:8443"}};
  std::string rest(url.substr(path_start(url)));
  for (std::size_t at = rest.find(kPart); at != kNone; at = rest.find(kPart, at)) rest.erase(at, 1)[at] = '_';
  if (!has_only(rest, "-._~!$&'()*+,;=:@/?%[]") || !has_only_whole_escapes(rest)) {
    return {{"has a character that a URL may not", "percent-encode it, as in %20 for a space"}};
  }
  if (std::ranges::any_of(segments_of(url), is_dot_segment)) return {{"has . or .. in its path", "write the path out"}};
  return std::nullopt;
}

std::optional<RequestFault> header_name_fault(std::string_view name) {
  constexpr auto kOurs = std::to_array<std::string_view>(
      {"Host", "Content-Length", "Transfer-Encoding", "Connection", "Upgrade", "Expect", "TE", "Accept-Encoding"});
  if (name.empty() || !has_only(name, "!#$%&'*+-.^_`|~")) {
    return {{"is not the name of a header", "use ASCII letters, digits and '-'"}};
  }
  if (std::ranges::any_of(kOurs, [name](std::string_view ours) { return same_name(name, ours); })) {
    return {{"is a header that the worker decides", "remove it"}};
  }
  return std::nullopt;
}

std::string fill_url(std::string_view url, std::span<const std::string> parts) {
  std::string filled;
  std::string_view rest = url;
  std::size_t places = 0;
  for (std::size_t at = rest.find(kPart); at != kNone; at = rest.find(kPart), ++places) {
    filled += rest.substr(0, at);
    if (places < parts.size()) filled += http::url_escape(parts[places]);
    rest.remove_prefix(at + kPart.size());
  }
  filled += rest;
  if (places != parts.size()) {
    throw expr::ValueError(fmt::format("the URL has {} parts to fill in, but {} were given", places, parts.size()));
  }
  if (filled.size() > kMaxCallUrlBytes) throw expr::ValueError("the URL is longer than 8 KiB; send a body instead");
  const std::vector<std::string_view> written = segments_of(url);
  const std::vector<std::string_view> segments = segments_of(filled);
  for (std::size_t index = 0; index < segments.size(); ++index) {
    const bool has_dots = is_dot_segment(segments[index]) || hides_parent_segment(segments[index]);
    if (!has_dots && segments[index].empty() == written[index].empty()) continue;
    throw expr::ValueError(
        fmt::format("segment {} of the URL's path would be empty or hold . or .., and so name another resource; filter "
                    "such records out",
                    index + 1));
  }
  return filled;
}

void add_header(CallRequest& request, std::string_view name, std::string value) {
  if (const std::optional<RequestFault> fault = header_name_fault(name)) {
    throw expr::ValueError(fmt::format("{:?} {}; {}", name, fault->problem, fault->remedy));
  }
  if (std::ranges::any_of(value, [](unsigned char byte) { return (byte < ' ' && byte != '\t') || byte == 0x7f; })) {
    throw expr::ValueError(fmt::format("the header {} would have a line break or another control character", name));
  }
  if (value.size() > kMaxCallHeaderBytes) throw expr::ValueError(fmt::format("the header {} is over 8 KiB", name));
  if (request.headers.size() == kMaxCallHeaders) {
    throw expr::ValueError(fmt::format("the request has more than {} headers", kMaxCallHeaders));
  }
  request.headers.emplace_back(name, std::move(value));
}

bool has_header(const CallRequest& request, std::string_view name) {
  return std::ranges::any_of(request.headers, [name](const auto& header) { return same_name(header.first, name); });
}

void set_body(CallRequest& request, std::string body) {
  if (!has_header(request, "Content-Type")) request.headers.emplace_back("Content-Type", "application/json");
  request.body = std::move(body);
}

}  // namespace millrace::topology
