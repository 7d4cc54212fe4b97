accy_add_executable(accy-run accy-run.cpp CommandLine.cpp Inputs.cpp
                    LINK AccyProfileFlags AccySimulatedDriver)
