ringfold_add_part(ringfold_device SOURCES proxy.cpp USES ringfold_base)
