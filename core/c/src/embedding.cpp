#include <plait/models/embedder.h>

#include "handles.h"
#include "model_options.h"

using namespace plait;
using namespace plait::c;
using models::Embedder;

template <>
inline constexpr std::string_view plait::c::kKind<Embedder> = "an embedder";

plait_status plait_embedder_load(const char* path, const plait_model_options* options,
                                 plait_embedder* embedder) {
  return give(__func__, embedder, [&] { return load_model<Embedder>(path, options); });
}

plait_status plait_embed(plait_embedder embedder, const char* const* texts, const uint64_t* sizes,
                         uint64_t count, const plait_embed_options* options,
                         plait_tensor* vectors) {
  return give(__func__, vectors, [&] {
    const plait_embed_options given = read_options(options, PLAIT_NORMALIZE);
    models::EmbedOptions embed = {.normalize = (given.flags & PLAIT_NORMALIZE) != 0};
    if (given.prompt != nullptr) embed.prompt = given.prompt;
    if (given.prompt_name != nullptr) embed.prompt_name = given.prompt_name;
    std::vector<std::string_view> views;
    for (const char* text : array_of(texts, count, "texts")) {
      views.push_back(sizes != nullptr ? text_of(text, sizes[views.size()], "a text")
                                       : text_of(text, "a text"));
    }
    return find<Embedder>(embedder)->embed(views, embed, CallContext(given.cancellation));
  });
}
