// An input is a file, but for its first byte: if that is odd, the rest is gzipped first.
#include "train/idx.hpp"

#include <zlib.h>

#include "failure.hpp"
#include "frame.hpp"

namespace ringfold::fuzz {
namespace {

constexpr std::uint64_t kLimit = 4 << 20;

std::string gzipped(std::string plain) {
  constexpr int kSmallGzipWindow = 16 + 9;
  z_stream stream{};
  deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, kSmallGzipWindow, 1, Z_DEFAULT_STRATEGY);
  std::string packed(deflateBound(&stream, plain.size()) + 64, '\0');
  stream.next_in = reinterpret_cast<Bytef*>(plain.data());
  stream.avail_in = plain.size();
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = packed.size();
  expect(deflate(&stream, Z_FINISH) == Z_STREAM_END, "the input can be gzipped");
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return packed;
}

std::string array_of(const std::vector<std::uint32_t>& shape) {
  std::string file{0, 0, 0x08, static_cast<char>(shape.size())};
  std::size_t count = 1;
  for (const std::uint32_t extent : shape) {
    for (int shift = 24; shift >= 0; shift -= 8) file += static_cast<char>(extent >> shift);
    count *= extent;
  }
  return file.append(count, 'x');
}

}  // namespace

std::vector<std::string> seeds() {
  const std::string images = array_of({3, 4, 5});
  // The last takes the reader more than one piece.
  return {'0' + array_of({7}), '0' + images, '1' + images, '0' + gzipped(images),
          '0' + gzipped(array_of({1025, 1024}))};
}

bool try_input(std::string_view input) {
  if (input.empty()) return false;
  const std::string bytes(input.substr(1));
  const std::string path = file_of(input[0] % 2 == 0 ? bytes : gzipped(bytes));
  try {
    const cli::IdxArray array = cli::read_idx(path, kLimit);
    double count = 1;
    for (const std::size_t extent : array.shape) count *= static_cast<double>(extent);
    expect(!array.shape.empty() && count > 0 && count <= kLimit, "the shape is within its limits");
    expect(count == static_cast<double>(array.values.size()), "the values fill the shape");
    return true;
  } catch (const cli::Failure& failure) {
    expect(std::string_view(failure.what()).find(path) != std::string_view::npos,
           "a refusal names the file");
    return false;
  }
}

}  // namespace ringfold::fuzz
