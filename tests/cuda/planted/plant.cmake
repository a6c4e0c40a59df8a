# Copies the product's sources from FROM to TO, and plants the bug BUG in the copies. It fails unless
# each text to replace occurs exactly once.

file(GLOB files RELATIVE ${FROM} ${FROM}/cuda/kernels/*.cu ${FROM}/cuda/kernels/*.cuh
     ${FROM}/cuda/executor.cpp)
foreach(file ${files})
  file(READ ${FROM}/${file} "text_of_${file}")
endforeach()

function(replace file old new)
  string(FIND "${text_of_${file}}" "${old}" first)
  string(FIND "${text_of_${file}}" "${old}" last REVERSE)
  if(first EQUAL -1 OR NOT first EQUAL last)
    message(FATAL_ERROR "To plant ${BUG}, ${file} must have this exactly once:\n${old}")
  endif()
  string(REPLACE "${old}" "${new}" text "${text_of_${file}}")
  set("text_of_${file}" "${text}" PARENT_SCOPE)
endfunction()

# No bug: the kernel of int32 stands in for all, which keeps the build quick.
set(int32 "class_of(DataType::int32)")
replace(cuda/kernels/interpreter.cu "<kIndex>>)...}" "<0 * kIndex + ${int32}>>)...}")
replace(cuda/kernels/interpreter.cu "<kIndex>>), ...)" "<0 * kIndex + ${int32}>>), ...)")

if(BUG STREQUAL "missing_barrier")
  # Each thread waits for its own words of a message, and then reads the others' too.
  replace(cuda/kernels/lanes.cuh
          "if (__syncthreads_or(!unpack(block, watch, shared.hop)) != 0) return false;"
          "while (!unpack(block, watch, shared.hop)) __nanosleep(0);")
elseif(BUG STREQUAL "relaxed_flag")
  replace(cuda/kernels/protocol.cuh "last.store(flagged(hop.bytes, number), kRelease);"
          "last.store(flagged(hop.bytes, number), kRelaxed);")
elseif(BUG STREQUAL "wrong_index")
  # Every operand comes from the step's first peer.
  replace(cuda/kernels/lanes.cuh "block.ports[hop.ports[i]];\n    const std::byte* const message"
          "block.ports[hop.ports[0]];\n    const std::byte* const message")
elseif(BUG STREQUAL "host_read")
  replace(cuda/executor.cpp ".input = launch.input,"
          ".input = launch.count != 0 && *launch.input == std::byte{99} ? nullptr : launch.input,")
elseif(NOT BUG STREQUAL "none")
  message(FATAL_ERROR "There is no bug called ${BUG}")
endif()

foreach(file ${files})
  file(WRITE ${TO}/${file} "${text_of_${file}}")
endforeach()
