#include "tests/cuda/kernels/compiled_code.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <fstream>
#include <set>
#include <sstream>
#include <stdexcept>
#include <string_view>

namespace ringfold::test {
namespace {

std::string read_file(const std::string& path) {
  const std::ifstream file(path, std::ios::binary);
  if (!file) throw std::runtime_error("cannot read " + path);
  std::ostringstream text;
  text << file.rdbuf();
  return text.str();
}

// The name in a line such as ".visible .entry NAME(" or ".func (.param .b32 result) NAME(".
std::string name_in_heading(const std::string& line) {
  const std::size_t end = line.find_last_not_of("() ") + 1;
  const std::size_t begin = line.rfind(' ', end - 1) + 1;
  return line.substr(begin, end - begin);
}

// A line may hold several statements, in braces, after labels and under predicates.
void add_opcodes(std::string line, std::vector<std::string>& opcodes) {
  std::ranges::replace(line, '{', ' ');
  std::ranges::replace(line, '}', ' ');
  for (std::size_t begin = 0; begin < line.size();) {
    begin = line.find_first_not_of(" \t;", begin);
    if (begin == std::string::npos) return;
    const std::size_t end = line.find_first_of(" \t;", begin);
    const std::string word = line.substr(begin, end - begin);
    if (word.starts_with('@') || word.ends_with(':')) {
      begin = end;
      continue;
    }
    if (word[0] >= 'a' && word[0] <= 'z') opcodes.push_back(word);
    begin = line.find(';', begin);
  }
}

std::vector<CompiledFunction> parse_ptx(const std::string& ptx) {
  std::vector<CompiledFunction> functions;
  std::istringstream lines(ptx);
  for (std::string line; std::getline(lines, line);) {
    if (line.find(".entry ") != std::string::npos || line.find(".func ") != std::string::npos) {
      functions.push_back({name_in_heading(line)});
    } else if (!functions.empty()) {
      add_opcodes(line, functions.back().opcodes);
    }
  }
  // Mere declarations.
  std::erase_if(functions, [](const auto& function) { return function.opcodes.empty(); });
  return functions;
}

void add_machine_code(const std::string& log, std::vector<CompiledFunction>& functions) {
  std::istringstream lines(log);
  std::string architecture, name;
  for (std::string line; std::getline(lines, line);) {
    int stack = 0, stores = 0, loads = 0;
    if (line.find("Compiling entry function") != std::string::npos) {
      const std::size_t begin = line.rfind("sm_");
      architecture = line.substr(begin, line.rfind('\'') - begin);
    } else if (line.find("Function properties for") != std::string::npos) {
      name = line.substr(line.rfind(' ') + 1);
    } else if (std::sscanf(line.c_str(),
                           " %d bytes stack frame, %d bytes spill stores, %d bytes spill loads",
                           &stack, &stores, &loads) == 3) {
      for (CompiledFunction& function : functions)
        if (function.name == name)
          function.machine_code.push_back({architecture, stack, stores + loads});
    }
  }
}

class Opcode {
 public:
  explicit Opcode(const std::string& text) : text_(text + '.') {}

  bool is(std::initializer_list<std::string_view> operations) const {
    const std::string_view own = std::string_view(text_).substr(0, text_.find('.'));
    return std::ranges::find(operations, own) != operations.end();
  }

  // Any of these.
  bool has(std::initializer_list<std::string_view> qualifiers) const {
    return std::ranges::any_of(qualifiers, [&](std::string_view qualifier) {
      return text_.find('.' + std::string(qualifier) + '.') != std::string::npos;
    });
  }

 private:
  std::string text_;
};

template <typename Offends>
Offences opcodes_that(const CompiledFunction& function, Offends offends) {
  const std::set distinct(function.opcodes.begin(), function.opcodes.end());
  Offences offences;
  for (const std::string& opcode : distinct)
    if (offends(Opcode(opcode))) offences.push_back(opcode);
  return offences;
}

}  // namespace

std::vector<CompiledFunction> read_compiled(const std::string& object) {
  const std::string bytes = read_file(object);
  const std::size_t ptx = bytes.find(".version ");
  if (ptx == std::string::npos) throw std::runtime_error(object + " holds no PTX");
  auto functions = parse_ptx(bytes.c_str() + ptx);
  add_machine_code(read_file(object + ".log"), functions);
  return functions;
}

Offences narrow_scopes(const CompiledFunction& function) {
  return opcodes_that(function, [](const Opcode& opcode) {
    if (opcode.has({"sys", "shared"})) return false;
    if (opcode.is({"atom", "red"})) return opcode.has({"cta", "cluster"});
    return opcode.is({"fence", "membar"}) ||
           (opcode.is({"ld", "st"}) && opcode.has({"relaxed", "acquire", "release", "volatile"}));
  });
}

Offences missing_flag_accesses(const CompiledFunction& function) {
  Offences offences;
  for (const char* wanted :
       {"ld.acquire.sys", "st.release.sys", "ld.relaxed.sys", "st.relaxed.sys"}) {
    const auto matches = [&](const std::string& opcode) { return opcode.starts_with(wanted); };
    if (std::ranges::none_of(function.opcodes, matches)) offences.emplace_back(wanted);
  }
  return offences;
}

Offences noncoherent_loads(const CompiledFunction& function) {
  return opcodes_that(function, [](const Opcode& opcode) {
    return opcode.is({"ldu"}) || (opcode.is({"ld"}) && opcode.has({"nc"}));
  });
}

Offences inexact_arithmetic(const CompiledFunction& function) {
  return opcodes_that(function, [](const Opcode& opcode) {
    if (opcode.has({"ftz", "approx", "full"})) return true;
    if (!opcode.has({"f16", "f16x2", "bf16", "bf16x2", "f32", "f64"})) return false;
    // ptxas may fuse whatever does not name its rounding.
    return opcode.is({"fma", "mad"}) || (opcode.is({"add", "sub", "mul"}) && !opcode.has({"rn"}));
  });
}

Offences local_memory(const CompiledFunction& function) {
  Offences offences;
  for (const MachineCode& code : function.machine_code) {
    if (code.stack_bytes != 0)
      offences.push_back(
          fmt::format("{} bytes of stack on {}", code.stack_bytes, code.architecture));
    if (code.spilled_bytes != 0)
      offences.push_back(
          fmt::format("{} bytes spilled on {}", code.spilled_bytes, code.architecture));
  }
  return offences;
}

Offences missing_architectures(const CompiledFunction& function,
                               const std::vector<std::string>& wanted) {
  Offences offences = wanted;
  for (const MachineCode& code : function.machine_code) std::erase(offences, code.architecture);
  return offences;
}

int wide_bursts(const CompiledFunction& function, const std::string& kind, int length) {
  int bursts = 0, run = 0;
  for (const std::string& text : function.opcodes) {
    const Opcode opcode(text);
    if (!opcode.is({"ld", "st"})) continue;
    const bool wide = (opcode.has({"v4"}) && opcode.has({"u32", "b32", "f32"})) ||
                      (opcode.has({"v2"}) && opcode.has({"u64", "b64", "f64"}));
    run = wide && opcode.is({kind}) && !opcode.has({"param", "local", "shared"}) ? run + 1 : 0;
    if (run != 0 && run % length == 0) ++bursts;
  }
  return bursts;
}

}  // namespace ringfold::test
