ringfold_add_part(
  ringfold_bootstrap
  SOURCES claim.cpp
          client.cpp
          connection.cpp
          conversation.cpp
          environment.cpp
          hosting.cpp
          interfaces.cpp
          invitation.cpp
          launcher.cpp
          local_user.cpp
          master.cpp
          member.cpp
          mpi.cpp
          pmi.cpp
          protocol.cpp
          server.cpp
          store.cpp
          torchrun_store.cpp
          unique_id.cpp
  USES ringfold_base)
