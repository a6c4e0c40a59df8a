#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <utility>

#include "tests/support/catch.hpp"
#include "tests/train/files.hpp"
#include "tests/train/toy.hpp"

namespace {

thread_local const std::function<void()>* before_next_fsync = nullptr;

}  // namespace

// The library calls this one, so that a test can be a slow disk.
extern "C" [[gnu::visibility("default")]] int fsync(int fd) {
  if (const auto* stall = std::exchange(before_next_fsync, nullptr)) (*stall)();
  return static_cast<int>(::syscall(SYS_fsync, fd));
}

namespace ringfold::test {
namespace {

namespace fs = std::filesystem;
using namespace train;

void write(const std::string& path, const std::string& bytes) {
  fs::remove(path);
  std::ofstream(path, std::ios::binary) << bytes;
}

std::string replaced(std::string text, const std::string& old, const std::string& with) {
  return text.replace(text.find(old), old.size(), with);
}

// Format version 1, with a checksum from another implementation of the manual's description.
const std::string kHeader = R"({"__metadata__": {
  "ringfold.format_version": "1", "ringfold.checksum": "4170275653c3491c", "note.who": "me",
  "optimizer": "sgd", "updates": "5", "loss_scale": "8", "loss_scale.clean_updates": "2",
  "sampler": "10 examples in batches of 4, seed 7", "sampler.fingerprint": "126759a29b2e02cb",
  "sampler.epoch": "1", "sampler.batch": "2"},
  "optimizer.momentum.p0": {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]},
  "model.p0": {"dtype": "F32", "shape": [2], "data_offsets": [8, 16]}})";
const TrainerOptions kSgd{.optimizer = {.kind = OptimizerKind::sgd, .momentum = 0.5},
                          .schedule = {1},
                          .loss_scale = {1, 3}};
const SamplerOptions kTen{.examples = 10, .batch = 4, .seed = 7};

std::string file_with(const std::string& header, std::uint64_t claimed = 0) {
  const float data[] = {4, 8, 1, 2};
  const std::uint64_t length = claimed != 0 ? claimed : header.size();
  return std::string(reinterpret_cast<const char*>(&length), 8) + header +
         std::string(reinterpret_cast<const char*>(data), sizeof data);
}

TEST_CASE("a file of format version 1 loads") {
  const Folder folder;
  write(folder / "first", file_with(kHeader));
  check_training(3, [&](Context& context, Communicator& world) {
    const Tensors tensors({2});
    TrainerOptions options = kSgd;
    options.sharding = Sharding::optimizer;
    options.compression = Compression::one_bit;
    Trainer trainer(context, world, tensors.model, options);
    Sampler sampler(kTen);
    EXPECT(trainer.load(folder / "first", &sampler) == Notes{{"who", "me"}});
    EXPECT(sampler.position() == Position{1, 2} && trainer.updates() == 5);
    EXPECT(trainer.loss_scale() == 8 && trainer.parameters_hash() == 0xca07504d26665aa9);
    trainer.step(1, [](Pass&) { return Tally{.weight = 1}; });
    EXPECT(tensors.values() == Doubles{-1, -2} && trainer.loss_scale() == 16);
  });
}

// A toy with a buffer, its trainer and its sampler.
struct Run {
  Run(Context& context, const Communicator& group, const TrainerOptions& options,
      const std::vector<DataType>& types = {DataType::float32})
      : toy(types), trainer(context, group, with_buffer(), options) {}

  Model with_buffer() { return {toy.model.parameters, {{"flags", flags, {}, BufferSync::none}}}; }
  void steps(int count) { take_steps(trainer, sampler, toy.backward, count); }

  Toy toy;
  std::uint8_t flags[3] = {};
  Trainer trainer;
  Sampler sampler{{.examples = 60, .batch = 16, .seed = seed()}};
};

TEST_CASE("5 Adam steps on 2 ranks resume on 3 and on 1, sharded or not") {
  const Folder folder;
  check_training(3, [&](Context& context, Communicator& world) {
    const Communicator part = world.split(world.rank() / 2);
    TrainerOptions options{.schedule = {0.02, 0, 0, 3, Decay::cosine, 12}, .bucket_bytes = 64};
    Run unbroken(context, world, options);
    unbroken.steps(10);
    for (const int stage : {0, 1, 2}) {
      options.sharding = static_cast<Sharding>(stage);
      if (world.rank() < 2) {
        Run first(context, part, options);
        first.steps(5);
        first.flags[2] = 9;
        first.trainer.save(folder / "saved", &first.sampler, {{"größe", "\"1\"\n"}});
      }
      world.barrier();
      options.sharding = static_cast<Sharding>((stage + 1) % 3);
      options.bucket_bytes *= 5;
      for (const Communicator& group : {world, part}) {
        Run second(context, group, options);
        EXPECT(second.trainer.load(folder / "saved", &second.sampler).at("größe") == "\"1\"\n");
        second.steps(5);
        EXPECT(second.flags[2] == 9 && second.trainer.updates() == 10);
        EXPECT(second.sampler.position() == unbroken.sampler.position());
        EXPECT(distance({second.toy.mean_loss(60)}, {unbroken.toy.mean_loss(60)}) < 1e-4);
        EXPECT(distance(second.toy.values(), unbroken.toy.values()) < 1e-4);
      }
      world.barrier();
    }
  });
}

TEST_CASE("a reproducible run that stops on 4 ranks and resumes on 2 keeps its bits") {
  const Folder folder;
  check_training(4, [&](Context& context, Communicator& world) {
    const std::vector types = {DataType::float16, DataType::float32, DataType::bfloat16};
    TrainerOptions options{.loss_scale = {2, 2}, .reproducible = true};
    Run unbroken(context, world.split(world.rank()), options, types);
    unbroken.steps(8);
    Run second(context, world.split(world.rank() / 2), options, types);
    options.sharding = Sharding::optimizer;
    Run first(context, world, options, types);
    first.steps(3);
    first.trainer.save(folder / "saved", &first.sampler);
    second.trainer.load(folder / "saved", &second.sampler);
    second.steps(5);
    EXPECT(second.trainer.parameters_hash() == unbroken.trainer.parameters_hash());
    EXPECT(second.trainer.loss_scale() == 32);
  });
}

TEST_CASE("a reproducible run refuses a checkpoint with which it would have other bits") {
  const Folder folder;
  check_training(2, [&](Context& context, Communicator& world) {
    const Toy toy;
    const auto load = [&](const TrainerOptions& options) {
      Trainer(context, world, toy.model, options).load(folder / "saved", nullptr);
    };
    Trainer(context, world, toy.model, {.reproducible = true}).save(folder / "saved", nullptr);
    expect_error(ErrorCode::invalid_argument, "micro_batches is 8, not 4",
                 [&] { load({.reproducible = true, .micro_batches = 4}); });
    expect_error(ErrorCode::invalid_argument, "gradient_type is float32, not bfloat16",
                 [&] { load({.gradient_type = DataType::bfloat16, .reproducible = true}); });
    load({.gradient_type = DataType::bfloat16, .micro_batches = 4});
    Trainer(context, world, toy.model, {}).save(folder / "saved", nullptr);
    load({.reproducible = true, .micro_batches = 4});
  });
}

TEST_CASE("after a failed step, a save throws and writes nothing") {
  const Folder folder;
  check_training(1, [&](Context& context, Communicator& world) {
    Run run(context, world, {});
    expect_error(ErrorCode::invalid_argument, "a weight of -1",
                 [&] { run.trainer.step(1, [](Pass&) { return Tally{.weight = -1}; }); });
    expect_error(ErrorCode::aborted, "a weight of -1",
                 [&] { run.trainer.save(folder / "saved", nullptr); });
  });
  CHECK(folder.files() == 0);
}

TEST_CASE("what compression has held back is sent after a resume on other ranks") {
  const Folder folder;
  check_training(2, [&](Context& context, Communicator& world) {
    const Tensors tensors({2});
    const TrainerOptions options{.combine = Combine::sum, .compression = Compression::top_k};
    Trainer first(context, world.split(world.rank()), tensors.model, options);
    Trainer both(context, world, tensors.model, options);
    both.step(1, [&](Pass& pass) {
      tensors.deliver(pass, {9, 1.0 + world.rank()});
      return Tally{.weight = 1};
    });
    EXPECT(doubles(both.last_gradient()) == Doubles{18, 0});
    both.save(folder / "saved", nullptr);
    for (Trainer* trainer : {&first, &both}) {
      trainer->load(folder / "saved", nullptr);
      trainer->step(1, [](Pass&) { return Tally{.weight = 1}; });
      EXPECT(doubles(trainer->last_gradient()) == Doubles{0, 3});
    }
    Trainer(context, world, tensors.model, {}).load(folder / "saved", nullptr);
  });
}

TEST_CASE("a damaged, foreign or newer file is refused on all ranks, and nothing changes") {
  const Folder folder;
  const std::string whole = file_with(kHeader);
  const auto edited = [](const char* old, const char* with) {
    return file_with(replaced(kHeader, old, with));
  };
  const std::pair<std::string, std::string> cases[] = {
      {"", "is truncated: it has only 0 bytes"},
      {whole.substr(0, 100), "is truncated or damaged"},
      {whole.substr(0, whole.size() - 1), "is truncated: it holds 15 of 16"},
      {whole + "\n", "is damaged: it goes on"},
      {"PK\3\4 some other archive", "is not a safetensors file"},
      {file_with(kHeader, ~0ULL), "is truncated or damaged"},
      {file_with("{" + std::string(100000, '[')), "is damaged: its header is nested too deeply"},
      {file_with(R"({"\")" + std::string(100, '[')), "is damaged: its header is not valid JSON"},
      {edited("\"5\"", "5"), "is damaged: its metadata"},
      {edited("\"5\"", "\"6\""), "is damaged: its checksum"},
      {edited("[2]", "[-2]"), "is damaged: the entry of tensor"},
      {edited("[2]", "[4611686018427387906]"), "is damaged: the shape"},
      {edited("[8, 16]", "[4, 12]"), "is damaged: its tensors overlap"},
      {edited(R"([2], "data_offsets": [8, 16])",
              R"([1000000000000], "data_offsets": [8, 4000000000008])"),
       "is truncated: it holds 16 of 4000000000008"},
      {edited("ringfold.format_version", "format"), "is not a ringfold checkpoint"},
      {edited("version\": \"1", "version\": \"2"), "is from a newer ringfold"}};
  for (std::size_t i = 0; i < std::size(cases); ++i)
    write(folder / std::to_string(i), cases[i].first);
  // The size of this one is real, but takes no room.
  write(folder / "sparse", file_with(kHeader, 1ULL << 36));
  fs::resize_file(folder / "sparse", 1ULL << 37);
  REQUIRE(::mkfifo((folder / "pipe").c_str(), 0600) == 0);

  check_training(2, [&](Context& context, Communicator& world) {
    const Tensors tensors({2});
    Trainer trainer(context, world, tensors.model, kSgd);
    Sampler sampler(kTen);
    const auto refuses = [&](const std::string& name, ErrorCode code, const std::string& text) {
      expect_error(code, name + "'" + text, [&] { trainer.load(folder / name, &sampler); });
      EXPECT(tensors.values() == Tensors({2}).values());
      EXPECT(trainer.updates() == 0 && sampler.position() == Position());
    };
    for (std::size_t i = 0; i < std::size(cases); ++i) {
      const bool newer = i + 1 == std::size(cases);
      refuses(std::to_string(i), newer ? ErrorCode::unsupported : ErrorCode::invalid_argument,
              " " + cases[i].second);
    }
    refuses("sparse", ErrorCode::invalid_argument, " is damaged or for another model");
    refuses("pipe", ErrorCode::invalid_argument, ": it is not a regular file");
    refuses("absent", ErrorCode::system, ": No such file");
  });
}

TEST_CASE("a flipped bit is found in any byte of a checkpoint") {
  const Folder folder;
  check_training(1, [&](Context& context, Communicator& world) {
    const Tensors tensors({3});
    Trainer trainer(context, world, tensors.model, {});
    Sampler sampler(kTen);
    trainer.save(folder / "saved", &sampler);
    const std::string whole = contents(folder / "saved");
    for (std::size_t i = 0; i < whole.size(); ++i) {
      std::string damaged = whole;
      damaged[i] = static_cast<char>(damaged[i] ^ 1 << (i + seed()) % 8);
      write(folder / "damaged", damaged);
      std::string message;
      try {
        trainer.load(folder / "damaged", &sampler);
      } catch (const Error& error) {
        message = error.what();
      }
      EXPECT(message.starts_with("'" + folder / "damaged"));
    }
  });
}

TEST_CASE("a checkpoint of another model, optimizer or sampler is refused") {
  const Folder folder;
  check_training(2, [&](Context& context, Communicator& world) {
    const Tensors saved({2, 3});
    Trainer saver(context, world, saved.model, kSgd);
    const Sampler ten(kTen);
    saver.save(folder / "saved", &ten);
    const auto refuses = [&](const char* text, const Tensors& tensors,
                             const TrainerOptions& options, const SamplerOptions& data) {
      const Doubles before = tensors.values();
      Trainer trainer(context, world, tensors.model, options);
      Sampler sampler(data);
      expect_error(ErrorCode::invalid_argument, text,
                   [&] { trainer.load(folder / "saved", &sampler); });
      EXPECT(tensors.values() == before);
    };
    refuses("'model.p1' is float32 [3], not float32 [4]", Tensors({2, 4}), kSgd, kTen);
    refuses("not float16 [2]", Tensors({2, 3}, {DataType::float16}), kSgd, kTen);
    refuses("has no tensor 'model.p2'", Tensors({2, 3, 1}), kSgd, kTen);
    refuses("also has a tensor 'model.p1'", Tensors({2}), kSgd, kTen);
    const Tensors other({2, 3}, {DataType::float32}, 1);
    refuses("another optimizer: sgd, not adamw", other, {}, kTen);
    refuses("seed 7, and this one 10 examples in batches of 4, seed 8", other, kSgd,
            {10, 4, 7U + world.rank()});
    saver.save(folder / "saved", nullptr);
    refuses("saved without a sampler", other, kSgd, kTen);
  });
}

void limit_files_to(rlim_t bytes) {
  rlimit limit{};
  ::getrlimit(RLIMIT_FSIZE, &limit);
  limit.rlim_cur = std::min(bytes, limit.rlim_max);
  EXPECT(::setrlimit(RLIMIT_FSIZE, &limit) == 0);
}

TEST_CASE("a save that fails leaves the previous checkpoint whole, and training goes on") {
  const Folder folder;
  check_training(2, [&](Context& context, Communicator& world) {
    Run run(context, world, {.sharding = Sharding::optimizer});
    const std::string path = folder / "saved";
    run.trainer.save(path, &run.sampler);
    const std::string before = contents(path);
    run.steps(1);
    const auto refuses = [&](ErrorCode code, const char* text, const std::string& to,
                             const Notes& notes) {
      expect_error(code, text, [&] { run.trainer.save(to, &run.sampler, notes); });
      EXPECT(contents(path) == before && folder.files() == 1);
      world.barrier();
    };
    refuses(ErrorCode::system, "no/such': No such file", folder / "no/such", {});
    refuses(ErrorCode::invalid_argument, "not a regular file", folder / ".", {});
    refuses(ErrorCode::invalid_argument, "UTF-8", path, {{"bad", "\xff"}});
    refuses(ErrorCode::invalid_argument, "1 MiB", path, {{"long", std::string(1 << 20, 'x')}});

    // As on a full disk, a write falls short and the next one fails.
    if (world.rank() == 0) {
      std::signal(SIGXFSZ, SIG_IGN);
      limit_files_to(before.size() - 100);
    }
    refuses(ErrorCode::system, "saved': File too large", path, {});
    limit_files_to(RLIM_INFINITY);
    run.steps(1);
    run.trainer.save(path, &run.sampler);
    EXPECT(contents(path) != before);
  });
}

TEST_CASE("a kill during a save leaves the previous checkpoint whole") {
  const Folder folder;
  write(folder / "saved", file_with(kHeader));
  for (const rlim_t written : {0, 100, 3000}) {
    const auto save_and_die = [&](Context& context, Communicator& world) {
      Run run(context, world, {});
      std::signal(SIGXFSZ, [](int) { std::raise(SIGKILL); });
      limit_files_to(written);
      run.trainer.save(folder / "saved", &run.sampler);
    };
    CHECK(run_training(1, save_and_die, {}, Ranks::processes) == "rank 0 died of signal 9\n");
    CHECK(contents(folder / "saved") == file_with(kHeader));
  }
}

TEST_CASE("a save writes through a link, and keeps the file's permissions") {
  const Folder folder;
  write(folder / "target", "old");
  fs::permissions(folder / "target", fs::perms(0640));
  fs::create_symlink("target", folder / "link");
  check_training(1, [&](Context& context, Communicator& world) {
    Run run(context, world, {});
    run.trainer.save(folder / "link", nullptr);
    run.trainer.load(folder / "target", nullptr);
  });
  CHECK(fs::is_symlink(folder / "link"));
  CHECK(fs::status(folder / "target").permissions() == fs::perms(0640));
}

}  // namespace
TEST_CASE("a rank that was left out while it saved does not replace the others' checkpoint") {
  const Folder folder;
  SharedCount progress;
  check_training(2, [&](Context& context, Communicator& world) {
    const Toy toy;
    Trainer trainer(context, world, toy.model, {});
    const auto save = [&](const char* who) {
      trainer.save(folder / "saved", nullptr, {{"by", who}});
    };
    if (world.rank() == 0) {
      const std::function<void()> stall = [&] {
        progress.add();
        progress.reach(2);
      };
      before_next_fsync = &stall;
      expect_error(ErrorCode::aborted, "rank 1", [&] { save("all"); });
      progress.add();
      return;
    }
    const std::jthread watchdog([&] {
      progress.reach(1);
      world.abort();
    });
    expect_error(ErrorCode::aborted, "rank 1", [&] { save("all"); });
    const int stalled[] = {0};
    trainer.regroup(world.shrink({.exclude = stalled}), nullptr);
    save("the survivor");
    progress.add();
    progress.reach(3);
    EXPECT(trainer.load(folder / "saved", nullptr).at("by") == "the survivor");
  });
  CHECK(folder.files() == 1);
}

}  // namespace ringfold::test
