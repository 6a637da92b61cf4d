headrace_layer(onnx LOAD_TIME
  SOURCES
  block_evidence.cpp
  channel_blocks.cpp
  data_location.cpp
  file_image.cpp
  graph_reader.cpp
  mistakes.cpp
  overrides.cpp
  reader.cpp
  shared_read.cpp
  storage.cpp
  tensor_reader.cpp
  wire.cpp
  USES protozero::headers xxhash::headers
)
