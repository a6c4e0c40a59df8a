# Only the headers: the module loads libucp itself, so that loading it can be kept harmless.
find_path(RINGFOLD_UCX_INCLUDE_DIR ucp/api/ucp.h DOC "Folder that holds UCX's ucp/api/ucp.h")
if(NOT RINGFOLD_UCX OR NOT RINGFOLD_UCX_INCLUDE_DIR)
  ringfold_summarize(UCX OFF "needs RINGFOLD_UCX and UCX's headers (libucx-dev)")
  return()
endif()
ringfold_summarize(UCX ON "headers in ${RINGFOLD_UCX_INCLUDE_DIR}")

ringfold_add_transport(ucx SOURCES channel.cpp deputy.cpp hub.cpp library.cpp lifelines.cpp link.cpp
                                   sockets.cpp staging.cpp transport.cpp worker.cpp)
target_include_directories(ringfold_transport_ucx SYSTEM PRIVATE ${RINGFOLD_UCX_INCLUDE_DIR})
