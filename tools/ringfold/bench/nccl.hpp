// Another library with NCCL's interface, loaded at run time to be timed beside ringfold.
#pragma once

#include <array>
#include <memory>
#include <string>

#include "bench/collectives.hpp"

namespace ringfold::cli {

class Nccl {
 public:
  using Id = std::array<char, 128>;

  // Loads a file, or a name that the dynamic linker looks up. Throws a Failure that says why not.
  explicit Nccl(const std::string& file);
  Nccl(const Nccl&) = delete;
  Nccl& operator=(const Nccl&) = delete;
  ~Nccl();

  // Such as "NCCL 2.28.9". ringfold's own adapter is never called that.
  std::string name() const;
  const std::string& path() const;
  bool is_own_adapter() const;

  // One rank makes an id. With it, all make a communicator, each on its thread's current GPU.
  Id make_id() const;
  void connect(const Id& id, int rank, int ranks);

  // Whether NCCL has the collective in any form.
  static bool has(const Collective& collective);
  // Whether it has this call, and must give exactly the result that ringfold gives.
  bool matches(const Collective& collective, const Call& call, bool in_place) const;

  // Enqueues a call that matches on its stream.
  void call(const Collective& collective, const Call& call);

  // Throws if the communicator has failed.
  void check() const;

 private:
  struct Library;
  struct Handle;

  void send_and_receive(const Collective& collective, const Call& call);

  std::unique_ptr<const Library> library_;
  Handle* communicator_ = nullptr;
  int rank_ = 0;
  int ranks_ = 1;
};

}  // namespace ringfold::cli
