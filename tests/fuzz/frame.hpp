// A fuzz target is one source file that defines seeds() and try_input().
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace ringfold::fuzz {

// Valid inputs, made by the project's own writers where it has them.
std::vector<std::string> seeds();

// Gives the input to the code under test, and returns whether that accepted it. It catches the
// refusals that the code promises, so any exception that leaves it is a fault.
bool try_input(std::string_view input);

// Ends the process, as a fault, unless the promise was kept.
void expect(bool kept, const char* promise);

// The path of a file in memory that holds these bytes until the next call.
std::string file_of(std::string_view bytes);

}  // namespace ringfold::fuzz
