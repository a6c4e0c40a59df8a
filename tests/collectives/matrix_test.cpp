// Every collective by every algorithm on every layout, and what each of them sends.

#include "tests/collectives/layouts.hpp"
#include "tests/collectives/trial.hpp"
#include "tests/support/catch.hpp"

namespace ringfold::test {
namespace {

void run_or_start(Trial& trial, const std::string& algorithm, bool blocking) {
  const CallReport report = blocking ? trial.run() : trial.start().wait();
  trial.check();
  EXPECT(algorithm == "auto" || report.algorithm == algorithm);
}

void check_matrix(int size) {
  const int rounds = long_run() ? 24 : kSanitized || tested_module() != nullptr ? 1 : 3;
  Random seeds(seed() + size);
  for (const Layout& layout : all_layouts()) {
    const std::uint64_t job_seed = seeds();
    check_layout(size, layout, [&](Communicator& world) {
      Random shared(job_seed);
      Random own(job_seed + 1 + world.rank());
      for (const Form& form : kForms) {
        for (const std::string& algorithm : algorithms_for(form.collective)) {
          for (int round = 0; round < rounds; ++round) {
            Spec spec = random_spec(form, size, shared);
            spec.algorithm = algorithm;
            Trial trial(spec, random_placing(own), world);
            run_or_start(trial, algorithm, own() % 2 == 0);
          }
        }
      }
    });
  }
}

TEST_CASE("every collective agrees with the reference on 1 to 5 ranks") {
  check_matrix(GENERATE(range(1, 6)));
}

TEST_CASE("every collective agrees with the reference on 6 to 9 ranks") {
  check_matrix(GENERATE(range(6, 10)));
}

TEST_CASE("any rank can be the root") {
  const int size = GENERATE(range(1, 10));
  const std::vector<Layout> layouts = all_layouts();
  check_layout(size, layouts[size % layouts.size()], [&](Communicator& world) {
    Random own(seed() + world.rank());
    for (const Form& form : kForms) {
      for (const std::string& algorithm : algorithms_for(form.collective)) {
        for (int root = 0; root < size && form.has_root(); ++root) {
          const Spec spec{form, algorithm, 37, DataType::int32, 4, Op::sum, root, seed() + root};
          Trial(spec, random_placing(own), world).run();
        }
      }
    }
  });
}

TEST_CASE("every reducing collective honours every operation on every type") {
  const int size = GENERATE(1, 2, 5);
  check_layout(size, all_layouts()[4], [&](Communicator& world) {
    Random shared(seed());
    Random own(seed() + 1 + world.rank());
    for (const Form& form : kForms) {
      const std::vector<std::string> algorithms = algorithms_for(form.collective);
      for (const DataType type : kDataTypes) {
        for (const Op op : kOps) {
          if (!form.reduces() || !supports(type, op)) continue;
          const auto bytes = static_cast<std::uint32_t>(size_of(type));
          const std::string& algorithm = algorithms[shared() % algorithms.size()];
          Trial({form, algorithm, 67, type, bytes, op, size - 1, shared()}, random_placing(own),
                world)
              .run();
        }
      }
    }
  });
}

TEST_CASE("a repeated call reads its new buffers and its new factor") {
  check_layout(3, GENERATE(from_range(one_host_layouts())), [](Communicator& world) {
    Random own(seed() + world.rank());
    for (const Form& form : kForms) {
      for (std::uint64_t round = 0; round < 4; ++round) {
        const Spec spec{.form = form, .count = 20, .op = Op::premultiplied_sum, .seed = round};
        Trial(spec, random_placing(own), world).run();
      }
    }
  });
}

TEST_CASE("calls that differ only in the size of their elements are told apart") {
  check_job(2, {}, [](Communicator& world) {
    for (const std::uint32_t bytes : {5, 65536 + 5, 5}) {
      Bytes data(bytes, world.rank() == 0 ? std::byte{7} : std::byte{0});
      world.broadcast(Buffer(data.data(), 1, DataType::opaque, bytes), 0);
      EXPECT(data == Bytes(bytes, std::byte{7}));
    }
  });
}

TEST_CASE("a barrier holds every rank until the last has come") {
  const int size = GENERATE(2, 3, 5, 8);
  const Layout layout = all_layouts()[size % 6];
  SharedCount arrived;
  check_layout(size, layout, [&](Communicator& world) {
    long all = 0;
    for (const std::string& algorithm : algorithms_for("barrier")) {
      for (int late = 0; late < size; ++late) {
        if (world.rank() == late) {
          arrived.reach(all + size - 1);
          std::this_thread::sleep_for(5ms);
        }
        arrived.add();
        if (late % 2 == 0) {
          world.barrier({.algorithm = algorithm});
        } else {
          world.barrier_async({.algorithm = algorithm}).wait();
        }
        all += size;
        EXPECT(arrived.get() >= all);
      }
    }
  });
}

TEST_CASE("without single copy a root leaves its message for a local peer, beside a remote one") {
  SharedCount returned;
  const Layout layout{"hosts of 2", {.single_copy = "off"}, [](int rank) { return rank / 2; }};
  check_layout(3, layout, [&](Communicator& world) {
    if (world.rank() == 1) returned.reach(1);
    Trial({kForms[4], "one_shot", 32768}, {}, world).run();
    if (world.rank() == 0) returned.add();
  });
}

// The most that any rank sent, and the bound.
std::pair<std::uint64_t, std::uint64_t> traffic_of(Communicator& world, const Spec& spec) {
  const CallReport report = Trial(spec, {}, world).run();
  std::uint64_t most[] = {report.sent_bytes, report.bound_bytes};
  world.all_reduce(most, Op::max);
  return {most[0], most[1]};
}

TEST_CASE("no algorithm sends less than the bound, and those that claim it meet it") {
  const int size = GENERATE(range(2, 10));
  check_layout(size, all_layouts()[size % 6], [&](Communicator& world) {
    // Divides by every number of ranks here.
    constexpr std::size_t kCount = 2520;
    for (const Form& form : kForms) {
      for (const std::string& algorithm : algorithms_for(form.collective)) {
        const auto [sent, bound] = traffic_of(world, {form, algorithm, kCount});
        EXPECT(sent >= bound);
        if (algorithm == "direct" && (!form.uneven || form.kind >= Kind::gather)) {
          EXPECT(sent == bound);
        }
        if (form.uneven || (algorithm != "circulant" && algorithm != "ring")) continue;
        EXPECT(sent == bound);
        if (form.kind == Kind::all_reduce) EXPECT(bound == 2 * (size - 1) * kCount / size * 4);
        if (form.kind == Kind::all_gather) EXPECT(bound == (size - 1) * kCount * 4);
      }
    }
  });
}

TEST_CASE("hierarchical all-reduce meets the bound on equal hosts") {
  const int size = GENERATE(4, 6, 8);
  check_layout(size, all_layouts()[GENERATE(3, 5)], [&](Communicator& world) {
    const auto [sent, bound] = traffic_of(world, {kForms[0], "hierarchical", 240'000});
    EXPECT(sent == bound);
    EXPECT(world.barrier().transport == std::string("shm+") + network_transport());
  });
}

}  // namespace
}  // namespace ringfold::test
