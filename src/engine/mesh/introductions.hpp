// The first round of start-up: ranks check that they agree, and learn where each one runs.
#pragma once

#include <array>
#include <cstddef>
#include <vector>

#include "base/secret.hpp"
#include "engine/mesh/mesh.hpp"

namespace ringfold::detail {

struct Introductions {
  std::array<std::byte, 16> job_id{};
  Secret secret{};
  // All ranks can reach each other over loopback, whatever their host ids say.
  bool one_network = false;
  // With no links yet.
  std::vector<MeshMember> members;
  // By rank, and then as in kHostTransports: see worth_trying().
  std::vector<std::string> wishes;
};

// Collective. Throws on all ranks if they differ in version, token or a setting that must be the
// same.
Introductions introduce(Exchange& exchange, const Settings& settings);

}  // namespace ringfold::detail
