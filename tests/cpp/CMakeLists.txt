include(GoogleTest)

add_subdirectory(cpu)
