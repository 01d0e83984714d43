#include "worker/ordering/scratch_file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <cstdlib>
#include <system_error>

namespace millrace::ordering {

ScratchFile::ScratchFile(std::filesystem::path folder) : folder_(std::move(folder)) {
  std::string name = folder_ / "waiting-XXXXXX";
  descriptor_ = mkostemp(name.data(), O_CLOEXEC);
  if (descriptor_ < 0) fail("keep");
  unlink(name.c_str());
}

ScratchFile::~ScratchFile() { close(descriptor_); }

void ScratchFile::append(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = pwrite(descriptor_, bytes.data(), bytes.size(), size_);
    if (written < 0) fail("keep");
    size_ += written;
    bytes.remove_prefix(static_cast<std::size_t>(written));
  }
}

void ScratchFile::read(std::int64_t from, std::size_t bytes, std::string& out) const {
  out.resize(out.size() + bytes);
  if (pread(descriptor_, &out[out.size() - bytes], bytes, from) != static_cast<ssize_t>(bytes)) fail("read back");
}

void ScratchFile::discard(std::int64_t from, std::int64_t to) const {
  fallocate(descriptor_, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, from, to - from);
}

void ScratchFile::fail(std::string_view doing) const {
  const int code = errno;
  throw std::system_error(
      code, std::generic_category(),
      fmt::format("could not {} the records that wait for a watermark in {}", doing, folder_.string()));
}

}  // namespace millrace::ordering
