#include "common/api/url_rule.h"

namespace millrace::api {

bool is_under(std::string_view url, std::string_view entry) {
  while (entry.ends_with('/')) entry.remove_suffix(1);
  if (!url.starts_with(entry)) return false;
  std::string_view path = url.substr(entry.size());
  if (url.starts_with("http://") || url.starts_with("https://")) path = path.substr(0, path.find('?'));
  // It must have nothing that a server could read as "..".
  return path.empty() || (path.front() == '/' && path.find("..") == std::string_view::npos &&
                          path.find_first_of("%\\") == std::string_view::npos);
}

}  // namespace millrace::api
