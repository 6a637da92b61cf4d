headrace_layer(onnx LOAD_TIME
  SOURCES
    graph_reader.cpp
    mapped_file.cpp
    mistakes.cpp
    reader.cpp
    storage.cpp
    tensor_reader.cpp
    wire.cpp
  USES protozero::headers xxhash::headers
)
