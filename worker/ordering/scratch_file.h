#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

namespace millrace::ordering {

// A file without a name, which goes with its process. Calls throw std::system_error.
class ScratchFile {
 public:
  explicit ScratchFile(std::filesystem::path folder);
  ~ScratchFile();
  ScratchFile(const ScratchFile&) = delete;
  ScratchFile& operator=(const ScratchFile&) = delete;

  [[nodiscard]] std::int64_t size() const { return size_; }
  void append(std::string_view bytes);
  // Appends to `out`.
  void read(std::int64_t from, std::size_t bytes, std::string& out) const;
  // Gives that range's disk space back, where the file system can.
  void discard(std::int64_t from, std::int64_t to) const;

 private:
  [[noreturn]] void fail(std::string_view doing) const;

  std::filesystem::path folder_;
  int descriptor_ = -1;
  std::int64_t size_ = 0;
};

}  // namespace millrace::ordering
