ringfold_add_part(
  ringfold_bootstrap
  SOURCES claim.cpp
          client.cpp
          connection.cpp
          environment.cpp
          hosting.cpp
          interfaces.cpp
          launcher.cpp
          master.cpp
          member.cpp
          protocol.cpp
          server.cpp
          store.cpp
          unique_id.cpp
  USES ringfold_base)
