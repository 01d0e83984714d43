#include "common/kafka/wire/batch_format.h"

#include <aws/checksums/checksums.h>
#include <aws/checksums/crc.h>

namespace millrace::kafka::wire::batch_format {
namespace {

// Before any thread starts: the call is not safe beside the AWS SDK's own.
[[maybe_unused]] const bool kLibraryStarted = (aws_checksums_library_init(aws_default_allocator()), true);

}  // namespace

// This library picks the processor's instructions as it runs. Abseil picks them as it is compiled, and conda-forge's
// build has none.
std::uint32_t checksum(std::string_view batch) {
  batch.remove_prefix(kAttributesAt);
  return aws_checksums_crc32c_ex(reinterpret_cast<const std::uint8_t*>(batch.data()), batch.size(), 0);
}

}  // namespace millrace::kafka::wire::batch_format
