// Any text as a chat template, rendered on one conversation.

#include <plait/models/chat_template.h>

#include "tests/fuzz/target.h"

namespace plait::test::fuzz {
namespace {

void run(Choices& choices) {
  const models::ChatTemplateOptions options = {
      .tools = models::JsonValue::parse(R"([{"a": [1, 2.5, null], "b": {"c": true}}])"),
      .max_steps = 20'000,
      .max_bytes = 4096};
  succeeds([&] {
    const models::ChatTemplate chat(choices.rest());
    const std::string text = chat.render({{"user", " é,Σ\n"}, {"assistant", "b"}}, options).text;
    require(std::ssize(text) <= options.max_bytes, "the text keeps to its limit");
    const auto read_back = [&] { models::ChatTemplate("").render({{"user", text}}); };
    require(succeeds(read_back), "the text is UTF-8");
  });
}

std::vector<std::string> seeds() {
  return {
      "{% for m in messages[::-1] if m.role != 'x' %}\n {{- loop.index ~ m.content | trim }}"
      "{% if loop.last %}{% break %}{% endif %}{% else %}{# a #}{% endfor %}",
      "{% macro f(x, n=2) %}{{ f([x], n - 1) if n else x | tojson(indent=1) }}{% endmacro %}"
      "{% set s = namespace(a=1) %}{% set s.a | upper %}{{ f(tools) }}{% endset %}{{ s.a }}",
      "{{ messages[0].content.rsplit(',', 1) | map('title') | sort | join('\\u00e9') }}"
      "{{ '%s' % {1: (2 ** 3 // -1.5,)} }}{% raw %}{{{% endraw %}{{ '{0}'.format(1 is odd) }}"};
}

}  // namespace

const Target kChatTemplate = {"chat_template", run, seeds};

}  // namespace plait::test::fuzz
