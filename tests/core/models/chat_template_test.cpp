// The expected texts are those of transformers. tests/peers/test_templates.py compares many more.

#include <gtest/gtest.h>
#include <plait/models/chat_template.h>

#include <future>

#include "tests/support/expect_error.h"

namespace plait::models {
namespace {

const std::vector<ChatMessage> kChat = {{"system", "a"}, {"user", "b"}, {"assistant", "c"}};

std::string render(const std::string& source, const ChatTemplateOptions& options = {}) {
  return ChatTemplate(source).render(kChat, options).text;
}

std::string repeated(const std::string& text, int count) {
  std::string all;
  while (count-- > 0) all += text;
  return all;
}

/// Runs `step` many times on `n.x`, which starts as `start`.
std::string iterated(const std::string& start, const std::string& step, int count) {
  return "{% set n = namespace(x=" + start + ") %}{% for _ in range(" + std::to_string(count) +
         ") %}{% set n.x = " + step + " %}{% endfor %}";
}

/// With each range of data between « and ».
std::string marked(const RenderedChat& chat) {
  std::string text = chat.text;
  for (auto range = chat.data_ranges.rbegin(); range != chat.data_ranges.rend(); ++range) {
    text.insert(range->end, "»").insert(range->begin, "«");
  }
  return text;
}

TEST(ChatTemplate, GoesBackwardsAndSplitsAsPythonDoes) {
  EXPECT_EQ(render("{% for m in messages[::-1] %}{{ m.content }}{% endfor %}"), "cba");
  EXPECT_EQ(render("{{ range(2, -1, -1) | join(' ') }}"), "2 1 0");
  EXPECT_EQ(render(R"({{ 'x</t>\n y'.split('</t>')[-1].lstrip('\n') }})"), " y");
  EXPECT_EQ(render("{{ 'aé😀'[::-1] }}{{ 'é😀' | length }}{{ 'ß' | upper }}"), "😀éa2SS");
}

TEST(ChatTemplate, ToJsonKeepsOrderAndEscapesNoMore) {
  const JsonValue value = JsonValue::object({{"z", "é<"}, {"a", JsonValue::array({1.0, nullptr})}});
  EXPECT_EQ(render("{{ x | tojson }} {{ x }}", {.variables = {{"x", value}}}),
            R"({"z": "é<", "a": [1.0, null]} {'z': 'é<', 'a': [1.0, None]})");
}

TEST(ChatTemplate, BlocksTakeTheirLinesWithThem) {
  EXPECT_EQ(render("  {% for m in messages %}\n  {{ m.role }}\n  {% endfor %}\n.\n"),
            "  system\n  user\n  assistant\n.");
}

TEST(ChatTemplate, OnlyANamespaceOutlivesALoopsTurn) {
  EXPECT_EQ(render("{% set x = 0 %}{% set n = namespace(x=0) %}{% for m in messages %}"
                   "{% set x = x + 1 %}{% set n.x = n.x + x %}{% endfor %}{{ x }}{{ n.x }}"),
            "03");
}

TEST(ChatTemplate, DataIsKnownThroughEveryOperation) {
  const std::pair<const char*, const char*> cases[] = {
      {"{{ bos + '<|' + m.role + '|>' + m.content }}", "<s><|user|>« <s>é\n»"},
      {"{{ m.content | trim | upper ~ '<s>' }}", "«<S>É»<s>"},
      {"{{ m.content.split('s') | join('s') }}", "« <»s«>é\n»"},
      {"{{ m.content.replace('é', bos)[1:-1] }}", "«<s>»<s>"},
      {"{{ [m.content] | tojson }}", "[\"« <s>é\\n»\"]"},
      {"{{ '%s.' % m.content[1] }}{{ '{}.'.format(m.content[2] | e) }}", "«<».«s»."},
      {"{% macro f(x) %}({{ x[::-1] }}){% endmacro %}{{ f(m.content) }}", "(«\né>s< »)"},
      {"{{ tools }}{{ documents }}", "[{'«role»': '«t»'}]«d»"},
  };
  const ChatTemplateOptions options = {.tools = JsonValue::parse(R"([{"role": "t"}])"),
                                       .variables = {{"bos", "<s>"}, {"documents", "d"}}};
  for (const auto& [source, expected] : cases) {
    const ChatTemplate chat(std::string("{% set m = messages[0] %}") + source);
    EXPECT_EQ(marked(chat.render({{"user", " <s>é\n"}}, options)), expected) << source;
  }
}

TEST(ChatTemplate, ErrorsGiveTheLineAndTheCause) {
  EXPECT_ERROR(InvalidArgument, R"(line 2: the template raised "No\x0asystem")",
               render("\n{{ raise_exception('No\\n' + messages[0].role) }}"));
  EXPECT_ERROR(InvalidArgument, "line 3: \"x\" is undefined", render("{# \n #}\n{{ x.y }}"));
  EXPECT_ERROR(Parse, "line 2: expected endif, not the end", render("{% if x %}\na"));
  EXPECT_ERROR(Parse, "not UTF-8", render("\xFF"));
  EXPECT_ERROR(InvalidArgument, "not UTF-8", render("", {.variables = {{"x", "\xC3"}}}));
  EXPECT_ERROR(InvalidArgument, "tools has an argument", render("", {.variables = {{"tools", 1}}}));
}

TEST(ChatTemplate, WhatIsMissingIsRefusedByName) {
  const std::pair<const char*, const char*> cases[] = {
      {"{% include 'x' %}", "line 1: the tag \"include\" is not supported"},
      {"\n{{ 1 | wordwrap }}", "line 2: the filter \"wordwrap\""},
      {"{{ 1 is filter }}", "the test \"filter\""},
      {"{{ 'a'.zfill(2) }}", "the method \"zfill\""},
      {"{{ '%5s' % 1 }}", "the format \"%5s\""},
      {"{{ 2 ** 63 }}", "beyond 64 bits"},
      {"{% for x in [] recursive %}{% endfor %}", "a recursive loop"},
      {"{% macro f() %}{{ varargs }}{% endmacro %}", "varargs"},
      {"{% set x = [1] | select %}{{ x | first }}{{ x | list }}", "a generator twice"},
  };
  for (const auto& row : cases) EXPECT_ERROR(Unsupported, row.second, render(row.first));
}

TEST(ChatTemplate, NothingOverflowsTheStack) {
  for (const char* opening : {"(", "[", "-", "not ", "f(", "1 if 1 else ", "x["}) {
    EXPECT_ERROR(OutOfRange, "over 64 deep", render("{{ " + repeated(opening, 1000) + "1 }}"));
  }
  for (const char* link : {"+1", ".a", "|e", "()", " if 1"}) {
    EXPECT_ERROR(OutOfRange, "over 512 deep", render("{{ x" + repeated(link, 1000) + " }}"));
  }
  EXPECT_ERROR(OutOfRange, "over 64 deep", render(repeated("{% if 1 %}", 1000)));
  EXPECT_ERROR(OutOfRange, "over 512 deep",
               render("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}"));
  EXPECT_ERROR(OutOfRange, "over 512 deep",
               render("{{ 'a' | map(" + repeated("'map', ", 1000) + "'e') | list }}"));
  for (const char* step : {"[n.x]", "{1: n.x}", "[n.x.count]"}) {
    EXPECT_ERROR(OutOfRange, "over 128 deep", render(iterated("[]", step, 1000)));
  }
  EXPECT_EQ(render(iterated("0", "namespace(x=n.x)", 20000)), "");
}

TEST(ChatTemplate, WorkAndSizesAreBounded) {
  const ChatTemplateOptions small = {.max_steps = 20000, .max_bytes = 1000};
  EXPECT_EQ(render("{{ 'a' * 1000 }}", small).size(), 1000);
  EXPECT_ERROR(OutOfRange, "over 1000 bytes", render("{{ 'a' * 1000 }}.", small));
  EXPECT_ERROR(OutOfRange, "over 1000 bytes", render(iterated("'a'", "n.x ~ n.x", 99), small));
  for (const std::string& source :
       {iterated("0", "0", 99999), iterated("[0]", "n.x + n.x", 99),
        iterated("[]", "[n.x, n.x]", 99) + "{{ n.x == n.x }}", std::string("{{ [0] * 2 ** 62 }}"),
        iterated("()", "(n.x, n.x)", 99) + "{{ {n.x: 0} }}"}) {
    EXPECT_ERROR(OutOfRange, "over 20000 steps", render(source, small)) << source;
  }
  EXPECT_EQ(render("{{ '' * 2 ** 62 }}{{ 1 ** (2 ** 62) }}", small), "1");
  EXPECT_ERROR(OutOfRange, "the source has over", render(std::string(2 << 20, 'a')));
}

TEST(ChatTemplate, ANamespaceMayHoldItselfAndWhatHasEnded) {
  const std::string start =
      "{% set n = namespace() %}{% set n.n = [n] %}{% for _ in 'a' %}{% set n.loop = loop %}"
      "{% macro f() %}{{ n.loop.index }}{% endmacro %}{% set n.f = f %}{{ n.n[0].f() }}{% endfor "
      "%}";
  EXPECT_EQ(render(start), "1");
  EXPECT_ERROR(Unsupported, "after the end of its block", render(start + "{{ n.f() }}"));
  EXPECT_ERROR(Unsupported, "after the end of its block", render(start + "{{ n.loop.index }}"));
}

TEST(ChatTemplate, ThreadsShareOne) {
  const ChatTemplate chat(iterated("''", "n.x + messages[0].content", 500) + "{{ n.x }}");
  std::vector<std::future<RenderedChat>> results;
  for (const char* text : {"0", "1", "2", "3"}) {
    results.push_back(std::async(std::launch::async, [&chat, text] {
      return chat.render({{"user", text}});
    }));
  }
  for (int i = 0; i < 4; ++i) EXPECT_EQ(results[i].get().text, repeated(std::to_string(i), 500));
}

TEST(JsonValue, ParsesAsPythonDoes) {
  const JsonValue value =
      JsonValue::parse(R"({"z": 1, "a": [-2, 1e2, true, null, "\u00e9"], "z": {}})");
  EXPECT_EQ(render("{{ x }}", {.variables = {{"x", value}}}),
            "{'z': {}, 'a': [-2, 100.0, True, None, 'é']}");
  EXPECT_ERROR(Parse, "at byte 4", JsonValue::parse("[1,]"));
  EXPECT_ERROR(OutOfRange, "does not fit", JsonValue::parse("9223372036854775808"));
  EXPECT_ERROR(OutOfRange, "does not fit", JsonValue::parse("-99999999999999999999"));
  const std::string deepest = repeated("[", 128) + "0" + repeated("]", 128);
  EXPECT_EQ(render("{{ x }}", {.variables = {{"x", JsonValue::parse(deepest)}}}), deepest);
  EXPECT_ERROR(OutOfRange, "over 128 deep", JsonValue::parse("[" + deepest + "]"));
}

}  // namespace
}  // namespace plait::models
