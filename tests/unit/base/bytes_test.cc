#include "common/base/bytes.h"

#include <gtest/gtest.h>

namespace millrace {

TEST(Bytes, IntegersAreBigEndian) {
  std::string bytes;
  append_big_endian<std::int32_t>(bytes, -2);
  append_big_endian<std::int64_t>(bytes, 258);
  EXPECT_EQ(bytes, std::string("\xff\xff\xff\xfe\0\0\0\0\0\0\x01\x02", 12));
  EXPECT_EQ(read_big_endian<std::int32_t>(bytes), -2);
  EXPECT_EQ(read_big_endian<std::int64_t>(bytes.substr(4)), 258);
}

}  // namespace millrace
