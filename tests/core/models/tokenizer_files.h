#pragma once

// The text of small tokenizer.json files.

#include <string>
#include <vector>

namespace plait::test::tokenizer_files {

/// Ids count from 0. Here and below, text is as JSON writes it within quotes.
inline std::string vocab(const std::vector<std::string>& tokens) {
  std::string json;
  for (std::size_t id = 0; id < tokens.size(); ++id) {
    json += (id == 0 ? "\"" : ",\"") + tokens[id] + "\":" + std::to_string(id);
  }
  return "\"vocab\":{" + json + "}";
}

/// `steps` are members, each with a comma after it.
inline std::string file(const std::string& steps, const std::string& model) {
  return "{" + steps + "\"model\":{" + model + "}}";
}

/// `flags` are those of the added token `<m>`, which has the id 7.
inline std::string byte_level(const std::string& flags = R"("special":true)") {
  return file(R"("added_tokens":[{"content":"<m>",)" + flags + R"(}],
      "pre_tokenizer":{"type":"ByteLevel","add_prefix_space":false},"decoder":{"type":"ByteLevel"},)",
              vocab({"a", "b", "Ġ", "Ġb", "aa", "Ã", "©"}) + R"(,"merges":["Ġ b","a a"])");
}

inline std::string byte_fallback(const std::string& prepend_scheme = "first") {
  return file(R"("added_tokens":[{"content":"<s>","special":true}],
      "pre_tokenizer":{"type":"Metaspace","replacement":"▁","split":false,"prepend_scheme":")" +
                  prepend_scheme + R"("},
      "post_processor":{"type":"TemplateProcessing","special_tokens":{"s":{"ids":[1]}},
        "single":[{"SpecialToken":{"id":"s","type_id":0}},{"Sequence":{"id":"A","type_id":0}}],
        "pair":[{"Sequence":{"id":"A","type_id":0}},{"Sequence":{"id":"B","type_id":1}}]},
      "decoder":{"type":"Sequence","decoders":[
        {"type":"Replace","pattern":{"String":"▁"},"content":" "},{"type":"ByteFallback"},
        {"type":"Fuse"},{"type":"Strip","content":" ","start":1,"stop":0}]},)",
              vocab({"<unk>", "<s>", "<0x41>", "<0xFF>", "▁", "a", "b", "▁a", "<0xC3>", "<0xA9>"}) +
                  R"(,"merges":[["▁","a"]],"unk_token":"<unk>","byte_fallback":true)");
}

inline std::string word_piece(const std::string& strip_accents = "null") {
  return file(R"("normalizer":{"type":"BertNormalizer","strip_accents":)" + strip_accents + R"(},
      "pre_tokenizer":{"type":"BertPreTokenizer"},"decoder":{"type":"WordPiece","prefix":"##"},
      "post_processor":{"type":"BertProcessing","cls":["[CLS]",1],"sep":["[SEP]",2]},
      "truncation":{"max_length":128},"padding":{"strategy":{"Fixed":128}},)",
              vocab({"[UNK]", "[CLS]", "[SEP]", "hi", "cat", "cape", "##k", "æ", "##r", "##ø", "ᄀ",
                     "##ᅡ", "č", "##dog"}) +
                  R"(,"unk_token":"[UNK]","continuing_subword_prefix":"##",
                  "max_input_chars_per_word":100)");
}

/// Its precompiled map has one key: byte 1 becomes `b`.
inline std::string unigram() {
  return file(R"("added_tokens":[{"content":"</s>","special":true}],
      "normalizer":{"type":"Sequence","normalizers":[{"type":"NFKC"},
        {"type":"Precompiled","precompiled_charsmap":"DAAAAAAAAAABDQAAAAAAgGIA"},
        {"type":"Replace","pattern":{"Regex":" {2,}"},"content":" "}]},
      "pre_tokenizer":{"type":"Metaspace","replacement":"▁"},
      "decoder":{"type":"Metaspace","replacement":"▁"},)",
              R"("unk_id":0,"vocab":[["<unk>",0],["</s>",0],["▁",-2],["a",-3],["b",-3],["ab",-7],
              ["aa",-4],["fi",-5],["2",-5]])");
}

}  // namespace plait::test::tokenizer_files
