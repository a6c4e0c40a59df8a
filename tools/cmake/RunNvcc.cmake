# Runs COMMAND_LINE and keeps its messages in LOG. All but ptxas's statistics are also shown.

execute_process(COMMAND ${COMMAND_LINE} RESULT_VARIABLE result ERROR_VARIABLE messages)
file(WRITE ${LOG} "${messages}")
string(REGEX REPLACE "(ptxas info| +[0-9]+ bytes stack frame)[^\n]*\n" "" messages "${messages}")
if(NOT messages STREQUAL "")
  message("${messages}")
endif()
if(NOT result EQUAL 0)
  message(FATAL_ERROR "nvcc failed: ${result}")
endif()
