#include "worker/server/address.h"

#include "common/api/values.h"

namespace millrace::server {

bool is_address(const std::string& text) {
  const bool has_port = text.find(':') != std::string::npos && !text.ends_with(']');
  return has_port && text.find_first_of(",/") == std::string::npos && spec::is_server_list(text);
}

}  // namespace millrace::server
