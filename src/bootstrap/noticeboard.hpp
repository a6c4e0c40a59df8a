// What a launcher offers for passing a short text from its first process to all others.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "base/clock.hpp"

namespace ringfold::detail {

class Noticeboard {
 public:
  virtual ~Noticeboard() = default;

  // All processes call it, with a key that is new each time, and get the text of the first. Keys
  // and texts are printable, with no space or '='; a text has at most 900 characters.
  virtual std::string share(const std::string& key, const std::string& text, Deadline deadline) = 0;

  // The text may be an earlier program's, until the first process has replaced it. The others may
  // then call share() again with the same key.
  virtual bool keeps_old_notes() const { return false; }
};

// PMI's wire protocol, on the socket that MPICH's mpiexec and `srun --mpi=pmi2` leave open.
std::unique_ptr<Noticeboard> open_pmi(int socket, int rank);

// The store of torchrun's agent, as PyTorch has spoken to it since 2.2.
std::unique_ptr<Noticeboard> open_torchrun_store(std::string host, std::uint16_t port, int rank);

// PMIx, of Open MPI's mpirun and `srun --mpi=pmix`. The module "pmix" exports one of these.
using OpenPmix = std::unique_ptr<Noticeboard> (*)();
inline constexpr const char* kPmixSymbol = "ringfold_open_pmix";

}  // namespace ringfold::detail
