"""Models and texts on which the encoder must still agree with sentence-transformers."""

import json
import shutil

import numpy as np
import pytest
import quick
from sentence_transformers import SentenceTransformer
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast, T5Config, T5EncoderModel

from pyro_corrbm import Encoder, load

TEXTS, LABELS = ["the cell", " the fuel ", "a cell\n", "a fuel"], ["a", "b", "a", "b"]


def encoded(folder, texts, **options):
    return Encoder(folder, precision="float32", device="cpu", **options).encode(texts)


def change(file, **values):
    file.write_text(json.dumps(json.loads(file.read_text()) | values))


@pytest.fixture(scope="module")
def bytes_model(tmp_path_factory):
    """A T5 that states no length limit, reads every byte, spaces too, and keeps 6 of its 8 dimensions."""
    folder = tmp_path_factory.mktemp("bytes")
    alphabet = ["<pad>", *sorted(pre_tokenizers.ByteLevel.alphabet())]
    tokenizer = Tokenizer(models.BPE({byte: i for i, byte in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    names = ["input_ids", "attention_mask"]
    PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, pad_token="<pad>", model_input_names=names
    ).save_pretrained(folder / "t5")
    config = T5Config(vocab_size=257, d_model=8, d_kv=4, d_ff=8, num_layers=1, num_heads=2)
    T5EncoderModel(config).save_pretrained(folder / "t5")
    SentenceTransformer(str(folder / "t5")).save(str(folder / "model"))
    change(folder / "model" / "config_sentence_transformers.json", truncate_dim=6)
    return folder / "model"


def test_no_limit_outer_spaces_and_truncate_dim_are_as_in_sentence_transformers(bytes_model, tmp_path):
    texts = [*TEXTS, "the fuel", "cell " * 200]
    expected = SentenceTransformer(str(bytes_model), device="cpu").encode(texts)
    assert expected.shape == (6, 6)
    for _ in ("encoded", "cached"):
        np.testing.assert_allclose(encoded(bytes_model, texts, cache=tmp_path), expected, atol=1e-5)


def test_a_model_in_format_1_reads_texts_as_it_did(bytes_model, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Encoder._load, "__defaults__", (True, True, None))
        encoder = Encoder(bytes_model, max_length=99, runtime="torch")
        old = quick.dirichlet(encoder=encoder, words=False, layers=False).fit(TEXTS, LABELS)
    old.save(tmp_path)
    record = json.loads((tmp_path / "model.json").read_text())["encoder"]
    del record["bare"], record["lenient"], record["probes"]
    change(tmp_path / "model.json", format_version=1, encoder=record)
    load(tmp_path).save(tmp_path / "again")
    for loaded in (load(tmp_path), load(tmp_path / "again")):
        assert loaded.features(TEXTS).shape == (4, 9)
        np.testing.assert_array_equal(
            loaded.predict_proba(TEXTS), old.predict_proba([t.strip() for t in TEXTS])
        )


def test_a_chat_templates_tokens_count_toward_the_limit(tiny_encoder, tmp_path, recwarn):
    folder = shutil.copytree(tiny_encoder, tmp_path / "chat")
    template = "{% for message in messages %}the fuel of the core : {{ message['content'] }}{% endfor %}"
    (folder / "chat_template.jinja").write_text(template)
    model = SentenceTransformer(str(folder), device="cpu")
    added = model.tokenize(["cell"])["input_ids"].shape[1] - 1
    assert added > 2
    fits = "cell " * (48 - added)
    with pytest.warns(UserWarning, match="1 of 2 texts were truncated"):
        vectors = Encoder(folder, precision="float32", long_texts="truncate").encode([fits, fits + "cell"])
    np.testing.assert_allclose(vectors, model.encode([fits, fits + "cell"]), atol=1e-5)


def test_windows_of_a_tokenizer_that_keeps_spaces_lose_nothing(bytes_model):
    text = "the cell and its fuel,  été " * 9
    windows = Encoder(bytes_model, max_length=24)._load().windows([text])
    assert "".join(windows.texts) == text and len(windows.texts) > 1


def test_half_an_emoji_is_a_replacement_character_wherever_text_enters(bytes_model, tmp_path):
    def table(half):
        encoder = Encoder(bytes_model, prompt=f"{half}: ", cache=tmp_path / "cache")
        classifier = quick.dirichlet(encoder=encoder, descriptions={"a": f"cell {half}", "b": "fuel"})
        classifier.fit([text + half for text in TEXTS], LABELS).save(tmp_path / "model")
        return load(tmp_path / "model").posterior([f"{half} cell"]).to_frame()

    assert table("\ud83d").equals(table("\ufffd"))


def test_a_model_that_needs_its_own_code_is_refused_for_that(tiny_encoder, tmp_path):
    folder = shutil.copytree(tiny_encoder, tmp_path / "own")
    classes = {"AutoConfig": "own.Config", "AutoModel": "own.Model"}
    change(folder / "config.json", model_type="own", auto_map=classes)
    with pytest.raises(ValueError, match=r"needs code of its own.*encoder=None"):
        Encoder(folder).encode(["cell"])


def test_a_module_in_a_local_folder_is_never_run(tiny_encoder, tmp_path):
    folder = shutil.copytree(tiny_encoder, tmp_path / "own")
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    (folder / "modules.json").write_text(
        json.dumps([{"idx": 0, "name": "0", "path": "", "type": "own.Module"}])
    )
    with pytest.raises(ValueError, match="needs code of its own"):
        Encoder(folder).encode(["cell"])
    assert not (tmp_path / "ran").exists()
