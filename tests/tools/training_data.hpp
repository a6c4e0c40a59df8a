// What the tests of the training commands share.
#pragma once

#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <random>

#include "shell.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/ranks.hpp"

namespace ringfold::test {

inline constexpr int kExamples = 601;

inline void write_idx(const std::filesystem::path& path, const std::vector<int>& shape,
                      const std::string& values) {
  std::ofstream file(path, std::ios::binary);
  file << '\0' << '\0' << '\x08' << static_cast<char>(shape.size());
  for (const int extent : shape) {
    for (const int shift : {24, 16, 8, 0}) file << static_cast<char>(extent >> shift);
  }
  file << values;
}

// A folder of noisy 6 x 6 images in four classes, each of which has its own bright pixels.
class Synthetic {
 public:
  explicit Synthetic(int train_examples = kExamples, int test_examples = 300) {
    std::string name = std::filesystem::temp_directory_path() / "ringfold-idx-XXXXXX";
    REQUIRE(::mkdtemp(name.data()) != nullptr);
    folder_ = name;
    write("train", train_examples);
    write("t10k", test_examples);
  }
  Synthetic(const Synthetic&) = delete;
  Synthetic& operator=(const Synthetic&) = delete;
  ~Synthetic() { std::filesystem::remove_all(folder_); }

  const std::filesystem::path& folder() const { return folder_; }

  // `script`, after the images are copied to ./data. $S holds the flags for a small, quick model.
  std::string with(const std::string& script) const {
    return "set -e; cp -r " + folder_.string() +
           " data; S='--data data --hidden 24,16 --batch 50 --learning-rate 0.01'\n" + script;
  }

 private:
  void write(const std::string& part, int count) {
    std::string pixels;
    std::string labels;
    for (int example = 0; example < count; ++example) {
      const int label = static_cast<int>(random_() % 4);
      labels += static_cast<char>(label);
      for (int pixel = 0; pixel < 36; ++pixel)
        pixels += static_cast<char>(random_() % 180 + (pixel % 4 == label ? 75 : 0));
    }
    write_idx(folder_ / (part + "-images-idx3-ubyte"), {count, 6, 6}, pixels);
    write_idx(folder_ / (part + "-labels-idx1-ubyte"), {count}, labels);
  }

  std::mt19937_64 random_{test::seed()};
  std::filesystem::path folder_;
};

// Of a script that must end with this status.
inline nlohmann::json json_of(Shell& shell, int expected_status = 0) {
  const int status = shell.wait();
  INFO(shell.out() + shell.err());
  REQUIRE(status == expected_status);
  return nlohmann::json::parse(shell.file("out.json"));
}

}  // namespace ringfold::test
