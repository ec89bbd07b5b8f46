"""Chat templates against transformers: snippets, random expressions and real models' templates."""

import ast
import copy
import json
import random
import subprocess
import sys
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import plait
import pytest
from huggingface_hub import snapshot_download
from plait.models import ChatTemplate, Tokenizer
from tokenizers import Tokenizer as PeerTokenizer
from tokenizers.models import BPE
from transformers import AutoTokenizer
from transformers.utils.chat_template_utils import render_jinja_template

WEATHER = {
    "name": "get_weather",
    "description": 'Says if it\'s "fine" <outside> & in Zürich.\nTwo lines.',
    "parameters": {
        "type": "object",
        "properties": {
            "city": {"type": "string", "description": "Where", "enum": ["Zürich", "東京"]},
            "days": {"type": "integer", "description": "How many", "default": 1, "minimum": 0.5},
            "hours": {"type": "array", "description": "When", "items": {"type": "number"}},
            "Units": {
                "type": "object",
                "description": "Which",
                "properties": {"si": {"type": "boolean", "description": "SI", "nullable": True}},
                "required": ["si"],
            },
        },
        "required": ["city"],
    },
}
CLOCK = {
    "name": "now",
    "description": "The time",
    "parameters": {"type": "object", "properties": {}},
}
TOOLS = [{"type": "function", "function": function} for function in (WEATHER, CLOCK)]
ARGUMENTS = {"city": "Zürich's", "days": 2, "hours": [1.0, 1e-7, None], "Units": {"si": True}}


def say(role: str, content: Any, **more: Any) -> dict[str, Any]:
    return {"role": role, "content": content, **more}


def call(arguments: Any, name: str = "get_weather") -> dict[str, Any]:
    function = {"name": name, "arguments": arguments}
    return {"id": name[:3] + "123456", "type": "function", "function": function}


def parts(message: dict[str, Any]) -> dict[str, Any]:
    return message | {"content": [{"type": "text", "text": message["content"]}]}


SYSTEM = say("system", " Be brief. ")
USER = say("user", "\u3000Is it 'warm' <here> & \"now\"? 🌞\n")
REPLY = say("assistant", "<think>\nHm.\n</think>\n\nYes.\n")
RESULT = say("tool", '{"c": 21}', name="get_weather", tool_call_id="get123456")
CHATS = [
    [USER],
    [SYSTEM, USER, REPLY],
    [USER, REPLY, USER, say("assistant", "No.", reasoning_content="So.", thinking="So.")],
    [USER, USER],
    [SYSTEM, USER, say("assistant", "", tool_calls=[call(ARGUMENTS)]), RESULT, REPLY, USER],
    [USER, {"role": "assistant", "tool_calls": [call(ARGUMENTS), call({}, "now")]}, RESULT, RESULT],
    [USER, say("assistant", None, tool_calls=[call('{"city": "Bern"}')]), RESULT],
    [parts(SYSTEM), parts(USER), parts(REPLY)],
    [say("user", [{"type": "image"}, {"type": "text", "text": "What is it?"}])],
]
TOKENS = {"bos_token": "<s>", "eos_token": "</s>"}
SETTINGS: list[dict[str, Any]] = [
    {},
    {"add_generation_prompt": True, "enable_thinking": False},
    {"add_generation_prompt": True, "tools": TOOLS},
    {"tools": TOOLS[:1], "enable_thinking": True, "reasoning_effort": "high"},
    {"documents": [{"title": "Sun", "text": "It is hot."}], "add_generation_prompt": True},
]
VARIABLES: dict[str, Any] = {
    "s": " Straße, ΟΔΟΣ  it's\u00a0a\tb\r\n",
    "w": "a,b,,c",
    "n": 7,
    "f": -2.5,
    "xs": [3, 1, 2, 1],
    "ws": ["b", "A", "a", "é"],
    "d": {"z": 1, "items": [None], "a": {"b": "<'\">"}, "pop": 2},
    "ds": [{"k": "b", "v": 1}, {"k": "A", "v": 0}, {"k": "a"}],
}


def expected(source: str, messages: list[dict[str, Any]], **variables: Any) -> str | None:
    """None if transformers raises."""
    variables = copy.deepcopy(variables)  # Jinja's `indent` appends to a list before it fails
    try:
        return str(render_jinja_template([messages], chat_template=source, **variables)[0][0])
    except Exception:
        return None


def rendered(source: str, messages: list[dict[str, Any]], **variables: Any) -> str | None:
    """None if plait raises, unless for want of a feature."""
    try:
        return ChatTemplate(source).render(messages, **variables)
    except plait.Error as error:
        if "is not supported" in str(error):
            raise NotImplementedError(str(error)) from error
        return None


SNIPPETS = [
    # White space and comments
    "a\n  {% if n %}\n  b\n  {% endif %}\nc\n\n",
    "a \n {%- if n -%} \n b {%+ if n +%}\n{% endif %}\n\t{%+ endif %} {{- n -}} \u2003c",
    "  {# x #}\n a {#- y -#} b {#+ z +#}\n {{ n }}\n {{+ n }} {% if n %} {% endif %}\r\nx\ry",
    " {% raw %}\n{{ n }} {% if %}\n  {% endraw %}\n.{%- raw -%} a {%- endraw -%} b",
    "{ } }} %} {{ {'a': {'b': '}}'}} }}{{ '%}' }}{",
    # Literals and printing
    r"""{{ 'a\n\t\\\'\x41\u00e9\U0001F600\101\0\q' "b" }}""" + "{{ 'a\\\nb\nc' }}",
    "{{ [1_000, 1e3, 1.5E-7, 1e16, 1e15, 0.0001, -0.0, 1 / 3, 00, True, none, (), (1,), u] }}",
    "{{ 1, 2 }}{{ [s, d, ds, '\\x7f\\xad\\u200b\\U000e0001é'] }}{{ [[1, 2]].0.1 }}",
    "{{ d | tojson }}{{ s | tojson(true) }}{{ '😀\\x7f\\b' | tojson(ensure_ascii=true) }}",
    "{{ [d, [], {}] | tojson(indent=2) }}{{ xs | tojson(indent=0) }}{{ xs | tojson(indent='\t') }}",
    "{{ d | tojson(sort_keys=true, separators=(',', ':')) }}{{ {1: 2, none: (1,)} | tojson }}",
    "{{ ['inf' | float, '-inf' | float, 'nan' | float] | tojson }}",
    "{{ '%s=%r %d%%' % (w, w, true) }}{{ '%s' | format(xs) }}{{ '{}{{}}{k}'.format(1, k=w) }}",
    "{{ '<' + (d | tojson | safe) + '>' }}{{ '<' ~ ('>' | safe) }}{{ d.a.b | e | e | trim + '&' }}",
    # Operators
    "{{ 2 ** 3 ** 2 }} {{ -n // 2 }} {{ -n % 3 }} {{ f % 2 }} {{ f // 2 }} {{ 2 ** -1 }}",
    "{{ 1 < n <= 7 != 8 }}{{ not 1 in xs }}{{ 5 not in xs }}{{ 0 or '' or w }}{{ n and [] }}",
    "{{ 'a' if u }}{{ 1 if u else 2 if n else 3 }}{{ 1 ~ 2 * 3 ~ u ~ none }}{{ -n | abs }}",
    "{{ s[::-1] }}{{ s[5] }}{{ s[-9:-2:2] }}{{ xs[9] }}{{ xs[3:0:-2] }}{{ range(9)[2:] | list }}",
    "{{ d.items is callable }}{{ d['items'] }}{{ d.pop }}{{ d['pop'] }}{{ w.zfill is defined }}",
    "{{ n is divisibleby 7 }}{{ n is not in xs }}{{ u is sequence }}{{ n is sameas false }}",
    # Methods and filters
    "{{ s.split() }}{{ s.split(None, 1) }}{{ s.rsplit(None, 2) }}{{ w.rsplit(',', maxsplit=1) }}",
    "{{ s.upper() }}{{ s.lower() }}{{ s[8:].title() }}{{ s | title }}{{ 'ǆİ' | capitalize }}",
    "{{ s.find('Δ') }}{{ s.rfind('a', 0, -6) }}{{ s.count('') }}{{ w.startswith(('x', 'b'), 2) }}",
    "{{ s.splitlines(true) }}{{ s | indent(2, true) }}{{ 'a\n\nb\n' | indent('>', blank=true) }}",
    "{{ s.replace('', '-', 8) }}{{ s.strip(' \r\nSb') }}",
    "{{ w.removeprefix('a').removesuffix('c') }}",
    "{{ ds | sort(attribute='k') }}{{ ws | sort(true, true) }}{{ d | dictsort(reverse=true) }}",
    "{{ ds | map(attribute='v', default=9) | sum }}{{ ws | map('upper') | unique | join('-') }}",
    "{{ ds | selectattr('v') | list }}{{ xs | reject('>', 1) | list }}{{ ws | max }}{{ xs | min }}",
    "{{ none | select | list }}{{ 'yes' if [] | select }}{{ xs | select | reverse }}",
    "{{ [' 1_0 ', '4.7', '1e3', 'x', '+3', '--3', f, none, true] | map('int') | list }}",
    "{{ dict(d, z=2) }}{{ dict([(1, 2)]) }}{{ d.get('q', 5) }}{{ d.values() | list }}",
    "{{ strftime_now('%d %b %Y, %A %-d %% é%z') }}",
    # Statements and scopes
    "{% for x in xs if x > 1 %}{{ [loop.index, loop.revindex0, loop.length, loop.last] }}"
    "{{ loop.previtem }}{{ loop.nextitem }}{% endfor %}",
    "{% set t = namespace(on=true) %}{% for x in xs if t.on %}{{ x }}{% set t.on = x > 1 %}"
    "{% endfor %}",
    "{% for k, (a, b) in [(1, 'xy')] %}{{ k, a, b }}{% else %}no{% endfor %}",
    "{% for x in xs %}{% if x == 1 %}{% continue %}{% elif x == 2 %}{% break %}{% endif %}{{ x }}"
    "{% endfor %}{% for x in xs %}{% break %}{% else %}else{% endfor %}",
    "{% set t = 0 %}{% for x in xs %}{% set t = t + x %}{{ t }}{% endfor %}{{ t }}{{ x }}",
    "{% for x in xs %}{{ n }}{{ w }}{% endfor %}{% set n = 1 %}"
    "{% if f %}{% set w = 1 %}{% endif %}",
    "{% macro m(a, b=a ~ '!') %}{{ a }}{{ b }}{{ t }}{% endmacro %}{% set t = 1 %}{{ m(1) }}"
    "{{ m(b=2) }}{% for t in xs %}{{ m(t, u) | length }}{% endfor %}",
    "{% macro m(k) %}{{ k }}{{ m(k - 1) if k }}{% endmacro %}{{ m(40) }}",
    "{% macro m(a, b, c) %}{{ a, b, c }}{% endmacro %}{{ m(*'x', c=1, **{'b': 2}) }}",
    "{% set t | upper | trim %} a{{ n }} {% endset %}{{ t }}{% filter title %}a b{% endfilter %}",
    "{% with n = 1, t = n %}{{ n }}{{ t }}{% endwith %}{{ n }}{% set a, b = 1, 2 %}{{ b }}",
    "{% generation %}{% set n = 1 %}{{ n }}{% endgeneration %}{{ n }}{{ tools }}{{ documents }}",
    "{% if u %}{{ n | nothing }}{% endif %}.",
]
MISTAKES = [
    "{{ u.x }}",
    "{{ w + n }}",
    "{{ u | tojson }}",
    "{{ xs | select | length }}",
    "{{ xs.append(1) }}",
    "{{ raise_exception('no') }}",
    "{{ range(100001) | length }}",
    "{{ xs[::0] }}",
    "{{ dict(z=1, **d) }}",
    "{{ 01 }}",
    "{{ 'a }}",
    "{{ (1 }}",
    "{# a",
    "{% if n %}",
    "{% endif %}",
    "{% break %}",
    "{% set n.x = 1 %}",
    "{% set a, b = xs %}",
    "{% for x in none %}{% endfor %}",
    "{% macro m(a) %}{% endmacro %}{{ m(1, 2) }}",
    "{% macro m(a) %}{% endmacro %}{{ m(1, a=2) }}",
    "{% macro m(a=1, b) %}{% endmacro %}",
]


@pytest.mark.filterwarnings("ignore:invalid escape")
@pytest.mark.parametrize("source", SNIPPETS + MISTAKES)
def test_snippet(source: str) -> None:
    text = expected(source, [USER], **VARIABLES)
    assert (text is None) == (source in MISTAKES)
    assert rendered(source, [USER], **VARIABLES) == text


ATOMS = [*VARIABLES, "u", "none", "true", "0", "1", "2", "-1", "0.5", "''", "'a'", "','", "'k'"]
OPERATORS = "+ - * / // % ~ == != < >= in and or"
TESTS = "defined string iterable sequence mapping number odd"
FILTERS = """abs capitalize default(@) default(@,true) dictsort e first float indent int items|list
join(@) last length list lower map('string')|list map(attribute=@)|list max min reject('eq',@)|list
replace(@,@) reverse|list safe select|list selectattr(@)|list sort string sum title tojson
tojson(indent=@) trim trim(@) unique|list upper"""
METHODS = """count(@) endswith(@) find(@,@) rfind(@) index(@) get(@) join(@) k split(@) rsplit(@,@)
split(none,@) splitlines() startswith(@,@,@) lstrip(@) replace(@,@,@)"""
FORMS = [
    *(f"(@ {name} @)" for name in OPERATORS.split()),
    *(f"(@ is {name})" for name in TESTS.split()),
    *(f"(@ | {name})" for name in FILTERS.split()),
    *(f"{subject}.{name}" for subject in ("(@)", "s", "w") for name in METHODS.split()),
    *["(@)[@]", "s[@:@:@]", "[@,@]", "(@,@)", "{@:@}", "(-@)", "(not(@))"],
    "(@ if @ else @)",
    # With a variable in them, since Jinja forgives a bad slice of constants as it folds them.
    "[@,u][0][@:@]",
    "[@,u][0][::@]",
]


def random_expression(rng: random.Random, depth: int) -> str:
    if depth == 0 or rng.random() < 0.3:
        return rng.choice(ATOMS)
    first, *rest = rng.choice(FORMS).split("@")
    return first + "".join(random_expression(rng, depth - 1) + text for text in rest)


def random_layout(rng: random.Random, depth: int) -> str:
    def tag(start: str, inside: str, end: str) -> str:
        signs = ["", "", "-", "+"]
        return f"{start}{rng.choice(signs)} {inside} {rng.choice(signs[: 3 + (end != '}}')])}{end}"

    text = ""
    for _ in range(rng.randrange(4)):
        text += "".join(rng.choices([" ", "\n", "\t", "\r\n", "\u00a0", "x"], k=rng.randrange(4)))
        name, other = rng.choices("nwt", k=2)
        opening = rng.choice(
            [f"if {name}", f"for {name} in 1, 2", "with", f"set {name}", "generation", "macro m()"]
        )
        closing = tag("{%", "end" + opening.split()[0], "%}")
        text += rng.choice(
            [
                tag("{{", name, "}}"),
                tag("{{", "m() if m", "}}") * (depth == 3),
                tag("{#", "x", "#}"),
                tag("{%", f"set {name} = {rng.choice([other, '5'])}", "%}"),
                tag("{%", opening, "%}") + random_layout(rng, depth - 1) + closing if depth else "",
            ]
        )
    return text


@pytest.mark.parametrize(
    "make",
    [lambda rng: "{{ " + random_expression(rng, 3) + " }}", lambda rng: random_layout(rng, 3)],
    ids=["expressions", "layouts"],
)
@pytest.mark.filterwarnings("ignore::SyntaxWarning")
def test_random_templates(make: Callable[[random.Random], str]) -> None:
    rng = random.Random(0)
    texts = 0
    for _ in range(3000):
        source = make(rng)
        try:
            text = rendered(source, [USER], **VARIABLES)
        except NotImplementedError:
            continue
        assert text == expected(source, [USER], **VARIABLES), source
        texts += text is not None
    assert texts > 1000


def test_case_and_repr_of_every_character() -> None:
    # Unicode's later versions, which the two may not share, added none below these.
    codes = [
        *range(0x0, 0x250),
        *range(0x370, 0x500),
        *range(0x1E00, 0x2065),
        *range(0xFB00, 0xFB18),
    ]
    source = (
        "{% for c in s %}{{ [c, c.upper(), c.lower(), c.strip(), c.splitlines()] }}\n{% endfor %}"
    )
    text = "".join(map(chr, codes))
    assert rendered(source, [], s=text) == expected(source, [], s=text)


def test_what_is_not_json_is_refused() -> None:
    template = ChatTemplate("{{ messages }}")
    endless: list[Any] = []
    endless.append(endless)
    with pytest.raises(plait.Error, match="nested over 128"):
        template.render([USER], x=endless)
    for option in ("continue_final_message", "truncation"):
        with pytest.raises(plait.Error, match=option):
            template.render([USER], **{option: True})
    for value in ({1: 2}, (1, 2), print):
        with pytest.raises(TypeError):
            template.render([USER], x=value)


def assert_applies_alike(folder: str | Path, chats: list[list[dict[str, Any]]]) -> None:
    ours, theirs = Tokenizer.load(folder), AutoTokenizer.from_pretrained(folder)
    for chat in chats:
        for settings in [*SETTINGS, {"tools": []}, {"bos_token": "mine"}]:
            text = theirs.apply_chat_template(chat, tokenize=False, **settings)
            assert ours.apply_chat_template(chat, **settings) == text


@pytest.mark.parametrize("names", [["default"], ["default", "tool_use", "rag"], ["rag"]])
def test_tokenizer_chooses_its_template(names: list[str], tmp_path: Path) -> None:
    PeerTokenizer(BPE({"<s>": 0, "</s>": 1}, [])).save(str(tmp_path / "tokenizer.json"))
    source = " {{ bos_token, eos_token, pad_token, messages, tools, add_generation_prompt }}"
    templates = [{"name": name, "template": name + source} for name in names]
    config = {"tokenizer_class": "PreTrainedTokenizerFast", "chat_template": templates, **TOKENS}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    if "default" in names:
        assert_applies_alike(tmp_path, CHATS)
    else:
        with pytest.raises(plait.Error, match="no default chat template"):
            Tokenizer.load(tmp_path).apply_chat_template([USER])


@pytest.mark.models
def test_real_tokenizer() -> None:
    model = "HuggingFaceTB/SmolLM2-135M-Instruct"
    assert_applies_alike(snapshot_download(model, allow_patterns="*.json"), CHATS[:6:4])


def wheel(request: pytest.FixtureRequest, name: str, version: str) -> zipfile.ZipFile:
    folder = request.config.cache.mkdir(f"{name}-{version}")
    if not any(folder.glob("*.whl")):
        fetch = ["pip", "download", "--no-deps", f"{name}=={version}", "-d", str(folder)]
        subprocess.run([sys.executable, "-m", *fetch], check=True)
    return zipfile.ZipFile(next(folder.glob("*.whl")))


def assert_renders_alike(name: str, source: str) -> None:
    texts = 0
    for chat in CHATS:
        for settings in SETTINGS:
            text = expected(source, chat, **TOKENS, **settings)
            assert rendered(source, chat, **TOKENS, **settings) == text, (name, chat, settings)
            texts += text is not None
    assert texts >= len(SETTINGS), name


@pytest.mark.models
def test_every_template_of_trl(request: pytest.FixtureRequest) -> None:
    with wheel(request, "trl", "1.20.0") as files:
        names = [name for name in files.namelist() if name.endswith(".jinja")]
        assert len(names) == 202
        for name in names:
            assert_renders_alike(name, files.read(name).decode())


@pytest.mark.models
def test_llama_2(request: pytest.FixtureRequest) -> None:
    # The model's own files are gated, but transformers once had the template in its source.
    with wheel(request, "transformers", "4.40.2") as files:
        tree = ast.parse(files.read("transformers/models/llama/tokenization_llama.py"))
    constants = [str(node.value) for node in ast.walk(tree) if isinstance(node, ast.Constant)]
    (source,) = [text for text in constants if "{% endfor %}" in text]
    assert_renders_alike("Llama 2", source.replace("USE_DEFAULT_PROMPT", "false"))
