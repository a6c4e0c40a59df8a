// Packs the small records that ranks exchange outside the data path. Little-endian hosts only.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <type_traits>

#include "base/errors.hpp"

namespace ringfold::detail {

static_assert(std::endian::native == std::endian::little);

class WireWriter {
 public:
  template <typename T>
  WireWriter& value(const T& item) {
    static_assert(std::has_unique_object_representations_v<T>);
    bytes_.append(reinterpret_cast<const char*>(&item), sizeof item);
    return *this;
  }

  WireWriter& text(std::string_view item) {
    value(static_cast<std::uint32_t>(item.size()));
    bytes_.append(item);
    return *this;
  }

  const std::string& bytes() const { return bytes_; }

 private:
  std::string bytes_;
};

// Throws rather than read past the end, so a false length allocates nothing.
class WireReader {
 public:
  explicit WireReader(std::string_view bytes) : rest_(bytes) {}

  template <typename T>
  T value() {
    T item;
    std::memcpy(&item, take(sizeof item).data(), sizeof item);
    return item;
  }

  std::string_view text() { return take(value<std::uint32_t>()); }

  bool done() const { return rest_.empty(); }

 private:
  std::string_view take(std::size_t count) {
    if (count > rest_.size()) fail(ErrorCode::mismatch, "a record from a peer is cut short");
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  std::string_view rest_;
};

}  // namespace ringfold::detail
