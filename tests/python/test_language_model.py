from plait.models import LanguageModel
from tiny_models import save_llama, write_json


def test_the_generation_defaults_are_keywords_of_generate(tmp_path):
    assert LanguageModel.load(save_llama(tmp_path)).generation_defaults == {"temperature": 0}
    asked = {"max_new_tokens": 9, "temperature": 4.5, "top_k": 7, "top_p": 0.99, "min_p": 0.01}
    asked |= {"repetition_penalty": 1.5}
    settings = asked | {"do_sample": True, "stop_strings": ["end"]}
    write_json(tmp_path / "generation_config.json", settings)
    model = LanguageModel.load(tmp_path)
    assert model.generation_defaults == asked | {"stop": ["end"]}
    sampled = model.generate([5], seed=0, ignore_eos=True, **model.generation_defaults)
    assert len(sampled) == 9 and sampled != model.generate([5], ignore_eos=True)
