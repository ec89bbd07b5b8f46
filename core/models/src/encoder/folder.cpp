// A model's folder, as sentence-transformers reads it: modules.json lists the steps, and a folder
// without one is a model of transformers.

#include <algorithm>

#include "encoder/text_model.h"
#include "model_file.h"
#include "model_tokenizer.h"

namespace plait::models {
namespace {

namespace fs = std::filesystem;
using Kind = TextModel::Kind;
using Json = JsonView::Kind;

struct Module {
  std::string type;
  fs::path folder;
};

std::vector<Module> read_modules(const fs::path& folder) {
  const JsonFile file(folder / "modules.json");
  std::vector<Module> modules;
  for (const JsonView entry : file.root().elements()) {
    const std::string_view whole = entry.at("type").text();
    const std::string type(whole.substr(whole.rfind('.') + 1));
    const bool is_late = type == "Dense" || type == "Normalize";
    if (!whole.starts_with("sentence_transformers.") ||
        !(is_late || type == "Transformer" || type == "Pooling")) {
      unsupported("the step ", quote(whole));
    }
    if (modules.size() < 2 ? type != (modules.empty() ? "Transformer" : "Pooling") : !is_late) {
      unsupported(type, " as step ", modules.size());
    }
    const fs::path path = entry.at("path").text();
    if (path.is_absolute() || std::ranges::count(path, "..") > 0) {
      damaged("the path ", quote(path.string()), " leaves the model's folder");
    }
    modules.push_back({type, path.empty() ? folder : folder / path});
  }
  if (modules.empty()) damaged("it lists no steps");
  return modules;
}

/// What the Transformer step says of itself.
Settings read_transformer(const char* operation, const fs::path& folder) {
  fs::path path = folder / "sentence_bert_config.json";
  for (const char* old : {"roberta", "distilbert", "camembert", "xlm-roberta"}) {
    if (!is_present(path)) path = folder / join_text("sentence_", old, "_config.json");
  }
  Settings config = Settings::if_present(operation, path);
  for (const char* key : {"model_args", "model_kwargs", "tokenizer_args", "processor_kwargs",
                          "config_args", "config_kwargs", "processing_kwargs"}) {
    config.require(key, "{}");
  }
  for (const char* key :
       {"query_length", "document_length", "query_expansion", "tokenizer_name_or_path"}) {
    config.require(key, "null");
  }
  const bool classifies =
      config.choice("transformer_task", {"feature-extraction", "sequence-classification"}) !=
      "feature-extraction";
  config.choice("module_output_name", {classifies ? "scores" : "token_embeddings"});
  config.section("modality_config").require("message", "null");
  const Settings text = config.section("modality_config").section("text");
  text.choice("method", {"forward"});
  text.choice("method_output_name", {classifies ? "logits" : "last_hidden_state"});
  return config;
}

class Folder {
 public:
  Folder(Kind kind, fs::path path, const LoadOptions& options, const Context& context)
      : kind_(kind),
        operation_(kind == Kind::Embedder   ? "Embedder::load"
                   : kind == Kind::Reranker ? "Reranker::load"
                                            : "Classifier::load"),
        path_(std::move(path)),
        options_(options),
        modules_(listed_modules()),
        body_(modules_.empty() ? path_ : modules_[0].folder),
        checkpoint_(operation_, body_, options, context),
        transformer_(modules_.empty() ? no_settings() : read_transformer(operation_, body_)),
        whole_(modules_.empty() ? no_settings()
                                : if_present(path_ / "config_sentence_transformers.json")) {
    if (checkpoint_.gguf()) refuse(ErrorCode::Unsupported, "is a GGUF file; name a folder");
  }

  TextModel load() {
    const EncoderDescription description = describe_encoder(checkpoint_.settings());
    checkpoint_.use_prefixes({description.names.body});
    check_kind(description);
    Head head = read_head(description);
    if (kind_ == Kind::Reranker && head.width() != 1) {
      refuse(ErrorCode::InvalidArgument, "has ", head.width(),
             " labels, and a reranker has one; load it as a Classifier");
    }
    std::vector<std::string> labels = read_labels(kind_ == Kind::Embedder ? 0 : head.width());
    return {read_text_settings(description), Encoder(description, checkpoint_), std::move(head),
            std::move(labels)};
  }

 private:
  template <class... Parts>
  [[noreturn]] void refuse(ErrorCode code, const Parts&... complaint) const {
    fail(code, operation_, quote(path_.string()), " ", complaint...);
  }

  Settings if_present(const fs::path& path) const { return Settings::if_present(operation_, path); }
  Settings no_settings() const { return {operation_, path_, io::GgufMetadata()}; }

  std::vector<Module> listed_modules() const {
    std::vector<Module> modules;
    if (is_present(path_ / "modules.json")) {
      reading(operation_, path_ / "modules.json", [&] { modules = read_modules(path_); });
    } else if (is_present(path_ / "1_Pooling")) {
      refuse(ErrorCode::Io, "has 1_Pooling, but not the modules.json that lists its steps");
    }
    return modules;
  }

  /// Whether the logits come from the checkpoint's own head.
  bool has_classifier(const EncoderDescription& description) const {
    if (modules_.size() > 1) return false;
    const auto names = checkpoint_.settings().list("architectures", Json::Text);
    if (names.empty()) return checkpoint_.has(description.names.classifier + ".weight");
    return std::ranges::any_of(
        names, [](JsonView name) { return name.text().ends_with("ForSequenceClassification"); });
  }

  void check_kind(const EncoderDescription& description) const {
    const bool is_crossed =
        whole_.choice("model_type", {"SentenceTransformer", "CrossEncoder"}) == "CrossEncoder";
    const bool gives_scores = has_classifier(description) || (is_crossed && modules_.size() > 1);
    if (gives_scores && kind_ == Kind::Embedder) {
      refuse(ErrorCode::InvalidArgument,
             "is a reranker or a classifier: it gives scores, not vectors; load it as a Reranker "
             "or a Classifier");
    }
    if (!gives_scores && kind_ != Kind::Embedder) {
      refuse(ErrorCode::InvalidArgument,
             "has no head for sequence classification: it gives vectors, not scores; load it as "
             "an Embedder");
    }
    if (!gives_scores && modules_.size() == 1) {
      refuse(ErrorCode::Unsupported, "has no Pooling step in its modules.json");
    }
    if (modules_.size() > 1) transformer_.choice("transformer_task", {"feature-extraction"});
  }

  Head read_head(const EncoderDescription& description) const {
    Head head(description.width);
    if (has_classifier(description)) {
      const Settings& config = checkpoint_.settings();
      const bool has_names = config["id2label"].is(Json::Object);
      head.read_classifier(
          checkpoint_, description.names,
          has_names ? std::ssize(config["id2label"].members()) : config.size("num_labels", 2));
    }
    for (std::size_t i = 1; i < modules_.size(); ++i) {
      const auto& [type, folder] = modules_[i];
      if (type == "Pooling") {
        head.read_pooling({operation_, folder / "config.json"});
        continue;
      }
      // Steps that hand on anything but one vector are not implemented.
      const Settings config = if_present(folder / "config.json");
      const bool scores = kind_ != Kind::Embedder && i + 1 == modules_.size();
      config.choice("module_input_name", {"sentence_embedding"});
      config.choice("module_output_name", {scores ? "scores" : "sentence_embedding"});
      if (type == "Normalize") {
        head.add_normalize();
      } else {
        head.read_dense({operation_, folder, {.device = options_.device}, checkpoint_.context()});
      }
    }
    head.add_truncation(whole_.size("truncate_dim", head.width()));
    return head;
  }

  std::vector<std::string> read_labels(std::int64_t count) const {
    std::vector<std::string> labels;
    for (std::int64_t i = 0; i < count; ++i) labels.push_back(join_text("LABEL_", i));
    if (count == 0 || modules_.size() > 1) return labels;
    for (const auto& [key, name] : read_texts(checkpoint_.settings(), "id2label")) {
      const std::uint64_t index = std::strtoull(key.c_str(), nullptr, 10);
      if (index >= labels.size() || std::to_string(index) != key) {
        checkpoint_.settings().refuse("id2label", "its keys must count from 0");
      }
      labels[index] = name;
    }
    return labels;
  }

  /// An object's members, of which a null one counts as empty.
  static std::map<std::string, std::string> read_texts(const Settings& config, const char* key) {
    if (config[key] && !config[key].is(Json::Object)) config.refuse(key, "must be an object");
    std::map<std::string, std::string> texts;
    for (const JsonView member : config[key].members()) {
      if (member && !member.is(Json::Text)) {
        config.refuse(key, join_text("its member ", quote(member.key()), " must be text"));
      }
      texts[std::string(member.key())] = member.text_or("");
    }
    return texts;
  }

  TextSettings read_text_settings(const EncoderDescription& description) const {
    TextSettings text = {.lowers_case = transformer_.flag("do_lower_case", false),
                         .prompts = read_texts(whole_, "prompts")};
    if (const JsonView name = whole_["default_prompt_name"]) {
      const auto found =
          name.is(Json::Text) ? text.prompts.find(std::string(name.text())) : text.prompts.end();
      if (found == text.prompts.end()) whole_.refuse("default_prompt_name", "no prompt has it");
      text.default_prompt = found->second;
    }

    const ModelTokenizer found = load_tokenizer(operation_, body_, checkpoint_, options_);
    if (const Error* reason = std::get_if<Error>(&found)) {
      text.no_tokenizer = reason->what();
    } else {
      text.tokenizer = std::get<Tokenizer>(found);
    }
    const Settings config =
        text.tokenizer ? if_present(body_ / "tokenizer_config.json") : no_settings();
    config.choice("truncation_side", {"right"});
    config.choice("padding_side", {"right"});
    // A tokenizer with no limit of its own says 1e30.
    const auto most = static_cast<double>(description.most_tokens());
    const auto usual =
        static_cast<std::int64_t>(std::clamp(config.positive("model_max_length", most), 1.0, most));
    text.max_length =
        std::min(transformer_.size("max_seq_length", usual), description.most_tokens());
    text.has_type_ids = passes_type_ids(config);
    return text;
  }

  /// In transformers the tokenizer's class decides it, unless its settings list the inputs.
  bool passes_type_ids(const Settings& config) const {
    if (config["model_input_names"]) {
      return std::ranges::count(config.list("model_input_names", Json::Text), "token_type_ids",
                                &JsonView::text) > 0;
    }
    const JsonView name = config["tokenizer_class"];
    if (!name.is(Json::Text)) return checkpoint_.settings()["model_type"].text() == "bert";
    return name.text().starts_with("Bert") || name.text().starts_with("Electra");
  }

  Kind kind_;
  const char* operation_;
  fs::path path_;
  LoadOptions options_;
  std::vector<Module> modules_;
  /// The folder of the Transformer step.
  fs::path body_;
  Checkpoint checkpoint_;
  Settings transformer_;
  /// config_sentence_transformers.json
  Settings whole_;
};

}  // namespace

std::shared_ptr<const TextModel> TextModel::load(Kind kind, const fs::path& folder,
                                                 const LoadOptions& options,
                                                 const Context& context) {
  return std::make_shared<const TextModel>(Folder(kind, folder, options, context).load());
}

}  // namespace plait::models
