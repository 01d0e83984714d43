#pragma once

#include <string_view>

namespace millrace::api {

// The rule for every list of URLs in a policy: whether `url` is `entry`, or has a path under it. The entry must end
// where a segment does, so that s3://state/shop does not allow s3://state/shop-2, nor https://login.example allow
// https://login.example.net. An HTTP URL may add any query.
bool is_under(std::string_view url, std::string_view entry);

}  // namespace millrace::api
