// What nvcc made of a file, and the rules for it that no simulator can check.
#pragma once

#include <string>
#include <vector>

namespace ringfold::test {

// What ptxas says of one function on one architecture.
struct MachineCode {
  std::string architecture;
  int stack_bytes = 0;
  int spilled_bytes = 0;
};

struct CompiledFunction {
  // Mangled.
  std::string name;
  // Each PTX instruction without its operands, such as "ld.acquire.sys.b64".
  std::vector<std::string> opcodes;
  std::vector<MachineCode> machine_code;
};

// Of an object from ringfold_compile_kernels(). Throws unless it holds PTX.
std::vector<CompiledFunction> read_compiled(const std::string& object);

// Each rule returns what breaks it.
using Offences = std::vector<std::string>;

// Every ordered load, store and fence has system scope. What only concerns one device is told apart
// by being a read-modify-write, which may have device scope.
Offences narrow_scopes(const CompiledFunction& function);
// Which of an acquiring load, a releasing store and the relaxed ones, at system scope, it lacks.
Offences missing_flag_accesses(const CompiledFunction& function);
// The read-only cache would not notice a peer's writes.
Offences noncoherent_loads(const CompiledFunction& function);
// Whatever may round unlike the CPU: fused, open to fusing, approximate, or flushing denormals.
Offences inexact_arithmetic(const CompiledFunction& function);
// A stack frame or a spill.
Offences local_memory(const CompiledFunction& function);
// Those of `wanted`, such as "sm_90", for which it has no machine code.
Offences missing_architectures(const CompiledFunction& function,
                               const std::vector<std::string>& wanted);

// How often `length` 16-byte accesses of a `kind`, "ld" or "st", come with no other access between.
int wide_bursts(const CompiledFunction& function, const std::string& kind, int length);

}  // namespace ringfold::test
