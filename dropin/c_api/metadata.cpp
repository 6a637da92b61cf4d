#include "c_api/memory.h"
#include "c_api/sessions.h"

/// A copy, since it may outlive its session.
struct OrtModelMetadata {
  headrace::Provenance provenance;
  std::int64_t version = 0;
  std::map<std::string, std::string> entries;
};

namespace headrace::c_api {
namespace {

template <std::string Provenance::* field>
constexpr auto copy_field = [](const OrtModelMetadata& metadata, OrtAllocator& allocator) {
  return allocate_text(allocator, metadata.provenance.*field);
};

}  // namespace

void fill_metadata_slots(OrtApi& api) {
  fill(api.SessionGetModelMetadata, [](const OrtSession& session) {
    return std::make_unique<OrtModelMetadata>(OrtModelMetadata{
        session.model().provenance(), session.model_version(), session.model().metadata()});
  });
  fill_release(api.ReleaseModelMetadata);

  fill(api.ModelMetadataGetProducerName, copy_field<&Provenance::producer_name>);
  fill(api.ModelMetadataGetGraphName, copy_field<&Provenance::graph_name>);
  fill(api.ModelMetadataGetDomain, copy_field<&Provenance::domain>);
  fill(api.ModelMetadataGetDescription, copy_field<&Provenance::description>);
  fill(api.ModelMetadataGetGraphDescription, copy_field<&Provenance::graph_description>);
  fill(api.ModelMetadataGetVersion,
       [](const OrtModelMetadata& metadata) { return metadata.version; });

  fill(api.ModelMetadataLookupCustomMetadataMap,
       [](const OrtModelMetadata& metadata, OrtAllocator& allocator, std::string_view key) {
         const auto found = metadata.entries.find(std::string(key));
         return found == metadata.entries.end() ? nullptr : allocate_text(allocator, found->second);
       });

  fill(api.ModelMetadataGetCustomMetadataMapKeys,
       [](const OrtModelMetadata& metadata, OrtAllocator& allocator, char**& list) {
         std::vector<Allocated<char>> keys;
         keys.reserve(metadata.entries.size());
         for (const auto& [key, value] : metadata.entries) {
           keys.push_back(allocate_text(allocator, key));
         }

         list = allocate_list(allocator, std::move(keys)).release();
         return std::ssize(metadata.entries);
       });
}

}  // namespace headrace::c_api
