from collections import UserDict

import plait
import pytest
from plait.models import Embedder, LanguageModel
from tiny_models import save_bert, save_llama, write_json


def test_a_column_of_ids_is_a_batch_and_a_row_is_one_prompt(tmp_path):
    model = LanguageModel.load(save_llama(tmp_path))
    ids = plait.from_values([5, 7])
    assert model.generate(ids, 3) == model.generate(list(ids), 3) == model.generate([5, 7], 3)
    assert model.generate(ids.view(2, 1), 3) == [model.generate([5], 3), model.generate([7], 3)]


def test_the_keys_of_a_mapping_are_not_taken_for_texts(tmp_path):
    encoding = UserDict(input_ids=[5, 7])  # as a tokenizer of transformers gives
    with pytest.raises(TypeError, match="a str or a list of ids"):
        LanguageModel.load(save_llama(tmp_path)).generate(encoding)
    with pytest.raises(TypeError, match="a list of texts, not dict"):
        Embedder.load(save_bert(tmp_path)).embed({"text": ["a cat"]})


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
